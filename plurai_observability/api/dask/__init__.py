"""Plays trials on Dask workers. The driver alone writes the store and delivers."""
