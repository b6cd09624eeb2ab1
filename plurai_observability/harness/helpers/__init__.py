"""Small conversions that a hand-written harness needs."""
