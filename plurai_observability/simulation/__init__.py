"""A bench, from its files to the result of each trial."""
