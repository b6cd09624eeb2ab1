"""The users who talk to the agent: scripted ones, and ones that a model plays."""
