"""Runs code in a process that has little memory."""

import subprocess
import sys
import textwrap

_PROGRAM = """
import resource, sys
if sys.platform == "linux":
    resource.setrlimit(resource.RLIMIT_DATA, ({megabytes} * 2**20,) * 2)
try:
{code}
except MemoryError:
    raise
except Exception as error:
    print(f"{{type(error).__name__}}: {{error}}")
"""


def under_a_cap(megabytes, code):
    """What `code` prints, or the type and text of its error. Running out of memory fails."""
    code = textwrap.indent(textwrap.dedent(code), "    ")
    program = _PROGRAM.format(megabytes=megabytes, code=code)
    return subprocess.check_output([sys.executable, "-c", program], encoding="utf-8")
