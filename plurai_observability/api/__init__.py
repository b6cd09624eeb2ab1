"""What a program calls to play or rescore a run. It is the only folder that knows both kinds."""
