"""Calls the hooks of a bench's `simulate.py`, in the child, and reads what they return."""
