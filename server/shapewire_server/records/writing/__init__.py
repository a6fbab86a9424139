"""Writes TFDS folders: declares the features, encodes the records, and publishes a split."""
