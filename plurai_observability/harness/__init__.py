"""What runs in the child: hooks, the channel, faults and the helpers that a harness calls."""
