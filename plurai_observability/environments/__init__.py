"""Apps and their actions, the Agents that play them, and the limits on a Harness."""
