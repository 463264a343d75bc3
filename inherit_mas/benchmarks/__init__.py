"""Benchmarks, one folder each. A folder is found by its name and has `load(source) -> Benchmark`."""
