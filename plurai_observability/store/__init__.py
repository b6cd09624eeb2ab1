"""The run folder. `run.sqlite` is the truth; every other file derives from it."""
