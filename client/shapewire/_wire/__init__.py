"""What the SDK and the server must agree on: frames, tensor layout, names of files and URLs."""
