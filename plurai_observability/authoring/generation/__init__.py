"""Has a model draft scenarios for a bench, and keeps those that pass its checks."""
