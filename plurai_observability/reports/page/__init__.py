"""The HTML report and comparison: one file each, which asks the network for nothing."""
