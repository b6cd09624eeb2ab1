"""Looks for what nobody wrote a test for: faults that break an agent, and gaps in its evals."""
