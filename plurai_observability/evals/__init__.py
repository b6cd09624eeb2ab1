"""Checks a finished trial against its evals, and gives a verdict for each."""
