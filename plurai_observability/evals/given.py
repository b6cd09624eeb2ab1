"""Checks evals and faults that are given as Python data, where a bench has them in files."""

from collections.abc import Callable, Sequence
from typing import Any

from pydantic import TypeAdapter, ValidationError

from plurai_observability.evals.faults import Inject, fault_mistakes
from plurai_observability.evals.kinds import mistakes_in
from plurai_observability.evals.mistakes import Mistakes, Steps
from plurai_observability.evals.spec import Eval


def problems_in_evals(evals: Sequence[Any]) -> list[str]:
    """A sentence for each mistake. With none, `Scorer.score` can take the evals as they are."""
    problems = _problems("evals", evals, Eval, mistakes_in)
    if not problems:
        names = [spec["name"] for spec in evals]
        repeated = dict.fromkeys(name for name in names if names.count(name) > 1)
        problems += [f"two evals are named {name!r}. Rename one." for name in repeated]
    return problems


def problems_in_faults(faults: Sequence[Any]) -> list[str]:
    """A sentence for each mistake. With none, `to_injection` can take each entry."""
    return _problems("inject", faults, Inject, fault_mistakes)


def _problems(
    name: str, entries: Sequence[Any], form: Any, mistakes: Callable[[Any], Mistakes]
) -> list[str]:
    adapter: TypeAdapter[Any] = TypeAdapter(form)
    problems = []
    for index, entry in enumerate(entries):
        found: list[tuple[Steps, str]]
        try:
            found = list(mistakes(adapter.validate_python(entry)))
        except ValidationError as failure:
            found = [(error["loc"], f"{error['msg']}.") for error in failure.errors()]
        for steps, message in found:
            problems.append(f"{'.'.join([f'{name}[{index}]', *map(str, steps)])}: {message}")
    return problems
