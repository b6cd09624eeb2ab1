"""The world, tool descriptors and the mock engine."""
