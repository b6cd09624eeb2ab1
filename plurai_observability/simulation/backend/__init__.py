"""The part that plays the user and scores: embedded, or behind HTTP."""
