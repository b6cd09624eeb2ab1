"""A file's media type, from its name."""

import mimetypes
from functools import cache
from pathlib import PurePath

_OFFICE = "application/vnd.openxmlformats-officedocument"
# Missing from the table of some Python that we support.
_MORE_TYPES = {
    ".docx": f"{_OFFICE}.wordprocessingml.document",
    ".xlsx": f"{_OFFICE}.spreadsheetml.sheet",
    ".pptx": f"{_OFFICE}.presentationml.presentation",
    ".md": "text/markdown",
    ".webp": "image/webp",
    ".yaml": "application/yaml",
    ".yml": "application/yaml",
}


def content_type(path: PurePath) -> str:
    return _types().get(path.suffix.lower(), "application/octet-stream")


@cache
def _types() -> dict[str, str]:
    """Python's own table rather than the system's, so that every machine gives the same."""
    return mimetypes.MimeTypes().types_map[True] | _MORE_TYPES
