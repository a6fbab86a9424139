"""One module for each format: plain functions and tasks over buffers, with no gRPC and no pool."""
