"""Queue semantics, with no gRPC. Everything here runs on the event loop, unless it says so."""
