"""Numbers as a person reads them."""


def unrounded(share: float) -> float:
    """Kept from rounding to an end: only all is 100%, and only none is 0%."""
    return min(max(share, 0.001), 0.999) if 0 < share < 1 else share


def percent(share: float) -> str:
    return f"{unrounded(share):.{1 if 0 < share < 1 else 0}%}"


def points(change: float) -> str:
    """A change in a share, in percentage points."""
    return f"{change * 100:+z.1f}"


def duration(seconds: float) -> str:
    if seconds < 0.9995:
        return f"{seconds * 1000:.{1 if seconds < 0.01 else 0}f} ms"
    return f"{seconds:.1f} s" if seconds < 120 else f"{seconds / 60:.1f} min"


def dollars(amount: float) -> str:
    return f"${amount:,.{2 if amount >= 1 or not amount else 4 if amount >= 0.001 else 6}f}"


def whole(amount: float) -> str:
    return f"{amount:,.0f}"
