"""The Agent's side of an episode: Harnesses, and what they are shown."""
