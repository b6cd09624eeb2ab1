"""The world, the mock engine, and the ways in which a tool's calls reach that engine."""
