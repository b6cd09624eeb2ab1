"""The error for anything that the user must put right before a command can start."""


class UsageError(ValueError):
    """A mistake in arguments, files or settings. The message names the cause and the remedy.

    The command line prints it without a traceback and exits with 2.
    """


def missing_extra(feature: str, extra: str) -> UsageError:
    return UsageError(
        f"{feature} needs the '{extra}' extra. "
        f'Install it from the project folder with: pip install ".[{extra}]"'
    )
