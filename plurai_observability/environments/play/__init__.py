"""Plays the Tasks of a Benchmark, from the runner. Each trial is one episode."""
