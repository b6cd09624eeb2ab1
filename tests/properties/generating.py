"""Random data, weighted toward the values that break programs."""

import dataclasses
import datetime
import decimal
import enum
from collections import OrderedDict

_PIECES = ["", "a", "1", "id", " ", "\n", "\r", "\0", '"', "\\", "é", "😀", "\u2028", "null"]
_NUMBERS = [0, 1, -1, 2**53 + 1, 2**64, -(2**70) - 1, 10**400, 1.5, -0.0, 1e22, 1e308, 5e-324]


def text(chance, more=()):
    return "".join(chance.choices([*_PIECES, *more], k=chance.randrange(4)))


def json_value(chance, depth=3):
    match chance.randrange(6 if depth else 4):
        case 0:
            return chance.choice([None, True, False])
        case 1:
            return chance.choice(_NUMBERS)
        case 2 | 3:
            return text(chance)
        case 4:
            return [json_value(chance, depth - 1) for _ in range(chance.randrange(4))]
    return {text(chance): json_value(chance, depth - 1) for _ in range(chance.randrange(4))}


class _Colour(enum.StrEnum):
    RED = "red"


@dataclasses.dataclass
class _Box:
    held: object


class _Unprintable:
    def __repr__(self):
        raise RuntimeError


def hashable(chance):
    day, price = datetime.date(2026, 3, 1), decimal.Decimal("1.50")
    others = [None, True, 1, 1.5, (1, "a"), b"\xff", day, price, _Colour.RED, _Unprintable()]
    lookalikes = ["1", "true", "null", "red", "1 (int)", "\ud800", "\\ud800", "NaN", "é"]
    return chance.choice([*others, *lookalikes, float("nan"), -float("inf"), 10**5000])


def python_value(chance, depth=3):
    """Anything that a tool might return."""
    if not depth or chance.random() < 0.3:
        return chance.choice([hashable(chance), json_value(chance, 1), text(chance, ["\udc80"])])
    items = [python_value(chance, depth - 1) for _ in range(chance.randrange(5))]
    match chance.randrange(6):
        case 0:
            return chance.choice([dict, OrderedDict])((hashable(chance), item) for item in items)
        case 1:
            return {hashable(chance) for _ in items}
        case 2:
            return _Box(tuple(items))
        case 3:
            items.append(items)
        case 4:
            for _ in range(chance.randrange(55, 70)):
                items = [items]
    return items
