"""`python -m plurai.child simulate.py`: the process in which the runner plays a harness."""

from plurai_observability.process.main import main

if __name__ == "__main__":
    main("plurai_observability.harness.program:HarnessProgram")
