"""Starts, talks to and ends the processes that run a harness."""
