"""Checks that take minutes, and short runs of them for `make test`. See `docs/development.md`."""
