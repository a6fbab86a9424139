"""Decides which items come next, and finds their bytes. Today an item is a record."""
