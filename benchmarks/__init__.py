"""python -m benchmarks --help"""
