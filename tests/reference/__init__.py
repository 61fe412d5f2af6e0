"""PyTorch references and random workloads, for the tests and the benchmarks."""
