"""Parses tf.train.Example records into columns."""
