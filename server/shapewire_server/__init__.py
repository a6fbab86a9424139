"""The shapewire server. Nothing in this package is public API: run `shapewire serve`."""
