"""Tests a bench's evals, by scoring agents that are broken on purpose."""
