# The manual's site, which `make docs` builds with Zensical.
site_name: shapewire
docs_dir: build/manual  # From scripts/gather_manual.py.
site_dir: build/site
use_directory_urls: false  # So that the pages also open from a disk.

nav:
  - Start: README.md
  - Records and training:
      - docs/from-tensorflow.md
      - docs/records.md
      - docs/datasets.md
      - docs/images.md
      - docs/steps.md
      - docs/training.md
      - docs/writing.md
      - docs/arrow.md
      - docs/stores.md
  - Tensors and models:
      - docs/sdk.md
      - docs/weights.md
      - docs/porting.md
      - XLA dumps: docs/dumps.md
  - The server:
      - docs/queues.md
      - docs/grpc.md
      - docs/deployment.md
  - API reference:
      - docs/reference/client.md
      - docs/reference/datasets.md
      - docs/reference/tensors.md
      - docs/reference/queues.md
      - docs/reference/errors.md
      - docs/reference/aio.md
      - docs/reference/integrations.md
      - docs/reference/types.md
  - The project:
      - docs/performance.md
      - docs/compatibility.md
      - CHANGELOG.md
      - docs/architecture.md
      - docs/development.md

theme:
  font: false  # Or each page would fetch one from another host.
  features: [content.code.copy, navigation.footer, navigation.sections]
extra_css: [docs/manual.css]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      slugify: !!python/object/apply:pymdownx.slugs.slugify { kwds: { case: lower } } # GitHub's.

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [client]
          options:
            docstring_options: { warn_missing_types: false }
            docstring_section_style: list
            filters: ["!^_"]
            inherited_members: true
            members_order: source
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
            signature_crossrefs: true
