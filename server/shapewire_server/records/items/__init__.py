"""Decides which items come next, and finds their bytes. An item is a record or a step."""
