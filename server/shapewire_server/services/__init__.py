"""The RPC handlers: from a request, through `formats` or `queues`, to a reply."""
