"""Installs the agent frameworks, once, and runs tests/frameworks. Arguments go to pytest.

Files with `crewai` in their name run in CrewAI's environment, and the rest in the others'.
"""

import sys

from environments import CREWAI, FRAMEWORKS, ROOT

NO_TESTS_SELECTED = 5


def main() -> int:
    files = sorted(ROOT.glob("tests/frameworks/**/test_*.py"))
    codes = []
    for environment in (FRAMEWORKS, CREWAI):
        own = [str(file) for file in files if ("crewai" in file.name) == (environment is CREWAI)]
        if own:
            # No marker is asked for, so that a test which lacks one still runs.
            codes.append(environment.pytest("-m", "", *own, workers=2))
        else:
            print(f"There are no tests for {environment.name}.")
    if sys.argv[1:] and 0 in codes:
        # A selection, such as `-k strands`, may well match nothing in one of the two.
        codes = [code for code in codes if code != NO_TESTS_SELECTED]
    return next(filter(None, codes), 0)


if __name__ == "__main__":
    sys.exit(main())
