"""Checks that take minutes: fuzzing and the overload soak. See `docs/development.md`."""
