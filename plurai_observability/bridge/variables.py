"""The environment over `./.env`, with where each value came from."""

import os
from pathlib import Path

from plurai_observability.records.errors import UsageError
from plurai_observability.records.redaction import secrets_in

ENV_FILE = ".env"


class Variables:
    """Names are upper case, values are stripped, and an empty value counts as unset."""

    def __init__(self) -> None:
        self.layers = [_normal(_read_env_file()), _normal(dict(os.environ))]
        """What `.env` holds, then the environment."""
        from_file, from_environment = self.layers
        self.values = {name: v for name, v in (from_file | from_environment).items() if v}

    def origin(self, name: str) -> str:
        return "the environment" if name in self.layers[1] else ENV_FILE

    def secrets(self) -> set[str]:
        """A key in `.env` is still a key when the environment overrides it."""
        return {secret for layer in self.layers for secret in secrets_in(layer)}


def _normal(values: dict[str, str | None]) -> dict[str, str]:
    return {name.upper(): value.strip() for name, value in values.items() if value is not None}


def _read_env_file() -> dict[str, str | None]:
    path = Path(ENV_FILE)
    if not (path.is_file() or path.is_fifo()):
        return {}
    from dotenv import dotenv_values

    try:
        return dotenv_values(path, encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise UsageError(f"{path.resolve()} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise UsageError(f"Cannot read {path.resolve()}: {error.strerror}.") from None
