"""What a person reads of a run. Reports read the store and nothing else."""
