"""Plays the Tasks of a Benchmark: each trial is one episode."""

import os
import re
from pathlib import Path


def defines_benchmark(path: Path) -> bool:
    """Tells a Benchmark's file from a bench's harness by its text, so that neither is run."""
    if path.suffix != ".py" or not path.is_file() or not os.access(path, os.R_OK):
        return False
    source = path.read_bytes()
    # A Harness may well wrap a bench's `invoke_agent`.
    if re.search(rb"^benchmark\b.*=.*\bBenchmark\(", source, re.M):
        return True
    is_harness = re.search(rb"\binvoke_(agent|pipeline)\b", source)
    return not is_harness and bool(re.search(rb"\b(plural|benchmark)\b", source))
