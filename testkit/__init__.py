"""What the tests, the stress runs and the benchmarks share: servers, mocks, and writers of formats."""
