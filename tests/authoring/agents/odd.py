"""Functions that build no graph."""

import os


def needs_arguments(model, database): ...


def answer():
    return "a reply"


def dies():
    print("last words", flush=True)
    os._exit(7)
