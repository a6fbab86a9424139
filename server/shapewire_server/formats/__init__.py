"""One module per format: plain functions over buffers, with no gRPC and no pool.

A long function gives its result as `Steps`, so that it can be paused.
"""

from shapewire._base.tasks import Steps, complete

__all__ = ["Steps", "complete"]
