"""`python -m plurai.child simulate.py`: the process in which the runner plays a harness."""

from plurai_observability.harness.child import main

if __name__ == "__main__":
    main()
