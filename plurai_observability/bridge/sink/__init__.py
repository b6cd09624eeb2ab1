"""The base class of sinks, and the code that sends their requests."""
