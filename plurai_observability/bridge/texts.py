"""Values as text, several times for each span, where the standard library is most of the cost."""

from msgspec.json import Encoder
from msgspec.json import format as reformat

from plurai_observability.records import values

_encode = Encoder().encode


def to_text(value: object) -> str:
    """Clean data as a reader wants it: text as it is, anything else as JSON on one line."""
    if isinstance(value, str):
        return value
    try:
        return reformat(_encode(value), indent=0).decode()
    except UnicodeEncodeError:
        # A lone surrogate, in a value that has yet to be made storable.
        return values.to_text(value)
