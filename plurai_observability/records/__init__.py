"""Plain data that crosses folders. The child imports it, so it uses the standard library only."""
