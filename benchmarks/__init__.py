"""Benchmarks of return and speed. See docs/results.md."""
