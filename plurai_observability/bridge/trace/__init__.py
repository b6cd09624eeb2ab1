"""Turns a trial's events into the span tree that every sink maps to its platform."""
