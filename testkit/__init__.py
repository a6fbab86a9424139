"""What the tests, stress runs and benchmarks share: servers, mocks, and writers of formats."""
