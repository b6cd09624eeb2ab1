"""`plurai check`: reads a bench for known traps, then plays one scenario."""
