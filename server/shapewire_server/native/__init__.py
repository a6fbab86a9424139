"""The C++ inner loops, and the C libraries that they call."""
