"""The stream benchmark: `python -m benchmarks.stream`."""
