"""Reads and checks a bench's config, scenario sets and eval sets."""
