"""`plurai scenarios pull`: makes scenarios of the rows of a platform's dataset."""
