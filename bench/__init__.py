"""Benchmarks: `python -m bench` compares with peers, and `suite.py` is for asv. See README.md."""
