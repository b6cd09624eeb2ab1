"""Words for reports: safe text, amounts, commands to copy, and the user's line in a traceback."""

import os
import re
import shlex
import sysconfig
from functools import cache
from pathlib import Path

from plurai_observability.store.reader import RunInfo, RunStore

# Control characters, lone surrogates, and the marks that break or reorder a line.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Spells out whatever a terminal would obey. Line breaks and tabs stay."""
    if text.isprintable():
        return text
    return _UNPRINTABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def one_line(text: str, width: int = 300) -> str:
    line = printable(" ".join(text[: width * 4].split()))
    return line if len(line) <= width else line[: width - 1] + "…"


def command(*words: object) -> str:
    """A line to paste into a shell."""
    return " ".join(map(_quote, map(str, words)))


def argument(path: str | Path) -> str:
    """A path as short as it can be from here, and never mistaken for a flag."""
    whole = Path(path).absolute()
    text = str(whole.relative_to(Path.cwd()) if whole.is_relative_to(Path.cwd()) else whole)
    return os.path.join(".", text) if text.startswith("-") else text


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + "s" * (count != 1)


def _quote(word: str) -> str:
    if printable(word) == word and "\n" not in word:
        return shlex.quote(word)
    # Byte by byte, since a shell reads \xe9 as that byte and not as é.
    spelt = word.encode(errors="surrogateescape").decode("latin-1").encode("unicode_escape")
    escaped = spelt.decode().replace("'", "\\'")
    return f"$'{escaped}'"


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


_SHAPES_A_TRIAL = ("agent", "eval_set_id", "max_turns", "turn_timeout", "scenario_time_budget")


def rerun_command(info: RunInfo, scenario_id: str, trial: int) -> str:
    words = ["plurai", "run", _bench(info.harness, os.getcwd()), "--scenario-id", scenario_id]
    if trial > 1:
        # The trial's number chooses its script.
        words += ["--trials", str(trial)]
    for name in _SHAPES_A_TRIAL:
        if (value := info.options.get(name)) is not None:
            words += [
                f"--{name.replace('_', '-')}",
                f"{value:g}" if type(value) is float else value,
            ]
    return command(*words)


@cache
def _bench(harness: str, seen_from: str) -> str:
    """A report asks for it once a trial, and paths are slow."""
    path = Path(harness)
    return argument(path.parent if path.name == "simulate.py" else path)


def resume_command(store: RunStore) -> str:
    """Empty for a rescored run, which cannot be resumed."""
    if "rescored_from" in store.info.options:
        return ""
    return command("plurai", "run", "--out", argument(store.folder), "--resume")


def report_command(folder: Path) -> str:
    return command("plurai", "report", argument(folder))


def sync_command(folder: Path) -> str:
    return command("plurai", "sync", argument(folder))


_FRAME = re.compile(
    r'^([ |]+)File "(?P<file>.+)", line (?P<line>\d+), in .*\n(?:\1  .*\n)*', re.MULTILINE
)
_INSTALLED = {"site-packages", "dist-packages"}
_STANDARD_LIBRARY, _OUR_PACKAGE = sysconfig.get_path("stdlib"), Path(__file__).parents[1]


def own_place(traceback: str) -> str | None:
    """The last line of the user's code that ran."""
    own = [frame for frame in _FRAME.finditer(traceback) if _is_own(frame["file"])]
    return f"{argument(own[-1]['file'])}, line {own[-1]['line']}" if own else None


def without_libraries(traceback: str) -> str:
    """Keeps the user's frames, and the last, which raised."""
    last = max((frame.start() for frame in _FRAME.finditer(traceback)), default=0)
    return _FRAME.sub(
        lambda frame: frame[0] * (frame.start() == last or _is_own(frame["file"])), traceback
    )


def _is_own(file: str) -> bool:
    path = Path(file)
    return not (
        file.startswith("<")
        or _INSTALLED.intersection(path.parts)
        or path.is_relative_to(_STANDARD_LIBRARY)
        or path.is_relative_to(_OUR_PACKAGE)
    )
