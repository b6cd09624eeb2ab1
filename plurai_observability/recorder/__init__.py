"""Traces a live application: `Recorder`, its conversations and tools, and its two threads."""
