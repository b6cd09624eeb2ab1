"""Plays trials: child processes, scheduling and the Orchestrator."""
