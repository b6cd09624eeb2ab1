"""Where a Harness runs."""
