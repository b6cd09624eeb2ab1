"""How reports write things: safe text, amounts, commands to paste, and tracebacks."""

import os
import re
import shlex
import sysconfig
from functools import cache
from pathlib import Path

from plurai_observability.store.reader import RunInfo, RunStore

# Control characters, lone surrogates, and the marks that break or reorder a line.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
# The options of a run that can change how one of its trials ends.
_RERUN_OPTIONS = ("agent", "eval_set_id", "max_turns", "turn_timeout", "scenario_time_budget")
_FRAME = re.compile(
    r'^([ |]+)File "(?P<file>.+)", line (?P<line>\d+), in .*\n(?:\1  .*\n)*', re.MULTILINE
)
_LIBRARY_FOLDERS = {"site-packages", "dist-packages"}
_STANDARD_LIBRARY = sysconfig.get_path("stdlib")
_OUR_PACKAGE = Path(__file__).parents[1]


# Safe text


def printable(text: str) -> str:
    """Writes as escapes the characters that a terminal would act on. Line breaks and tabs stay."""
    if text.isprintable():
        return text
    return _UNPRINTABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def one_line(text: str, width: int = 300) -> str:
    line = printable(" ".join(text[: width * 4].split()))
    return line if len(line) <= width else line[: width - 1] + "…"


# Amounts


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + "s" * (count != 1)


def integer(amount: float) -> str:
    return f"{amount:,.0f}"


def percent(share: float, *, always_decimal: bool = False) -> str:
    """Never rounds to 100% unless the share is all, nor to 0% unless it is none."""
    if 0 < share < 1:
        return f"{min(max(share, 0.001), 0.999):.1%}"
    return f"{share:.{int(always_decimal)}%}"


def points(change: float) -> str:
    """A change in a share, in percentage points."""
    return f"{change * 100:+z.1f}"


def duration(seconds: float) -> str:
    if seconds < 0.9995:
        return f"{seconds * 1000:.{1 if seconds < 0.01 else 0}f} ms"
    return f"{seconds:.1f} s" if seconds < 120 else f"{seconds / 60:.1f} min"


def dollars(amount: float) -> str:
    return f"${amount:,.{2 if amount >= 1 or not amount else 4 if amount >= 0.001 else 6}f}"


# Commands to paste


def command(*words: object) -> str:
    """A line to paste into a shell."""
    return " ".join(map(_quote, map(str, words)))


def argument(path: str | Path) -> str:
    """A path for a command line: relative if it is under the working folder, and never a flag."""
    absolute, here = Path(path).absolute(), Path.cwd()
    text = str(absolute.relative_to(here) if absolute.is_relative_to(here) else absolute)
    return os.path.join(".", text) if text.startswith("-") else text


def rerun_command(info: RunInfo, scenario_id: str, trial: int) -> str:
    words = ["plurai", "run", _bench(info.harness, os.getcwd()), "--scenario-id", scenario_id]
    if trial > 1:
        # The trial's number chooses its script.
        words += ["--trials", str(trial)]
    for name in _RERUN_OPTIONS:
        if (value := info.options.get(name)) is not None:
            words += [
                f"--{name.replace('_', '-')}",
                f"{value:g}" if type(value) is float else value,
            ]
    if info.options.get("cache") == "replay":
        words += ["--cache", "replay"]
    return command(*words)


def resume_command(store: RunStore) -> str:
    """Empty for a run that cannot be resumed: a rescored one, or one of confirming trials."""
    if "exploring" in store.info.options:
        return command("plurai", "explore", "--out", argument(store.folder), "--resume")
    if "rescored_from" in store.info.options or not store.info.planned:
        return ""
    return command("plurai", "run", "--out", argument(store.folder), "--resume")


def report_command(folder: Path) -> str:
    return command("plurai", "report", argument(folder))


def sync_command(folder: Path) -> str:
    return command("plurai", "sync", argument(folder))


def _quote(word: str) -> str:
    if printable(word) == word and "\n" not in word:
        return shlex.quote(word)
    # It is escaped byte by byte, since a shell reads \xe9 as that byte and not as é.
    spelt = word.encode(errors="surrogateescape").decode("latin-1").encode("unicode_escape")
    escaped = spelt.decode().replace("'", "\\'")
    return f"$'{escaped}'"


@cache
def _bench(harness: str, working_folder: str) -> str:
    """Cached for each working folder, because a report needs it for every trial."""
    path = Path(harness)
    return argument(path.parent if path.name == "simulate.py" else path)


# Tracebacks


def own_place(traceback: str) -> str | None:
    """The file and line where the user's own code last ran, if it ran at all."""
    own = [frame for frame in _FRAME.finditer(traceback) if _is_users(frame["file"])]
    return f"{argument(own[-1]['file'])}, line {own[-1]['line']}" if own else None


def without_libraries(traceback: str) -> str:
    """Keeps only the frames of the user's code, and the last frame, which raised."""
    last = max((frame.start() for frame in _FRAME.finditer(traceback)), default=0)
    return _FRAME.sub(
        lambda frame: frame[0] * (frame.start() == last or _is_users(frame["file"])), traceback
    )


def _is_users(file: str) -> bool:
    path = Path(file)
    return not (
        file.startswith("<")
        or _LIBRARY_FOLDERS.intersection(path.parts)
        or path.is_relative_to(_STANDARD_LIBRARY)
        or path.is_relative_to(_OUR_PACKAGE)
    )
