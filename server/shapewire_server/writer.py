"""The entry point that writes a data set in its caller's process, with no service."""

from shapewire_server.installation import explaining_imports

with explaining_imports():
    from shapewire_server.records.writing.split import SplitWriter

__all__ = ["SplitWriter"]
