"""Stubs generated from `protos/` by `scripts/generate-stubs`."""
