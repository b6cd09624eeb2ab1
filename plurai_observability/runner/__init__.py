"""Schedules a run's trials and stores them. It knows only a `Player`, not what is played."""
