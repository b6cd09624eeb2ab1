"""The checks that need no model and no code of the user's.

Each returns a `Failure`, or None for a pass, and raises `Undecided` where it could not have told.
"""
