"""Reads single steps of episodes, by an index of where each value lies."""
