"""What even the model needs: buffers, protobuf bytes, limits and the names of options."""
