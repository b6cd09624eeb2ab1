"""Gets finished trials to a sink, and keeps those that have not arrived."""
