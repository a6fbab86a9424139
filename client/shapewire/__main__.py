from shapewire.cli import main

raise SystemExit(main())
