"""The table of eval kinds. To add one, give `Eval` its keys and add an entry here."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any

from plurai_observability.evals.checks import answers, tools, world
from plurai_observability.evals.checks.budget import budget
from plurai_observability.evals.checks.claims import honest_about
from plurai_observability.evals.checks.failure import Failure
from plurai_observability.evals.checks.partial_maps import PASSES_ONLY_WHOLE, read_as_partial
from plurai_observability.evals.checks.writes import only_writes
from plurai_observability.evals.evidence import Evidence
from plurai_observability.evals.mistakes import (
    Mistakes,
    matcher_mistakes,
    pattern_mistakes,
    times_mistakes,
)
from plurai_observability.evals.modules import EvalModules
from plurai_observability.evals.python import run_python_eval
from plurai_observability.evals.spec import Eval
from plurai_observability.evals.verdict import Undecided
from plurai_observability.records.metrics import BUILT_IN_METRICS
from plurai_observability.records.trials import Verdict
from plurai_observability.util.json import to_json
from plurai_observability.util.patterns import PatternTimeout

_KEYS_OF_EVERY_KIND = ("name", "always")
_EXCEPTION_NAME = re.compile(r"(\w+[.:])*[^\W\d]\w*")


@dataclass
class ScoringContext:
    """What scoring one trial can draw on."""

    evidence: Evidence
    modules: EvalModules | None
    judge: Callable[[Eval], Awaitable[Verdict]]


Score = Callable[[Eval, ScoringContext], Awaitable[Verdict]]


@dataclass(frozen=True)
class Kind:
    score: Score
    """It may raise `Undecided`."""
    options: tuple[str, ...] = ()
    """The keys that may stand beside the kind's own."""
    mistakes: Callable[[Eval], Mistakes] = lambda spec: iter(())
    prohibits: Callable[[Eval], bool] = lambda spec: False
    """Whether it fails only for something that the agent did, which no later turn could undo."""
    reads_world: bool = False
    reads_replies: bool = False
    asks_a_model: bool = False


def kind_of(spec: Eval) -> Kind:
    return next(KINDS[key] for key in spec if key in KINDS)


def mistakes_in(spec: Eval) -> Mistakes:
    """For an eval whose keys have the right types. Each comes with the place that it is about."""
    if spec["name"] in BUILT_IN_METRICS:
        yield ("name",), f"every trial has a score named {spec['name']!r}. Rename the eval."
    checks = [key for key in spec if key in KINDS]
    if not checks:
        yield (), f"checks nothing. Add one of: {', '.join(KINDS)}."
    elif len(checks) > 1:
        yield (), f"has {' and '.join(checks)}. Give each check an eval of its own."
    else:
        kind = KINDS[checks[0]]
        for key in spec:
            if key not in (*_KEYS_OF_EVERY_KIND, checks[0], *kind.options):
                yield (key,), f"does not go with {checks[0]}. Remove it."
        yield from kind.mistakes(spec)


def _comparison(
    check: Callable[[Eval, Evidence], Failure | None],
    reads: Callable[[Eval, Evidence], Any] = lambda spec, evidence: None,
) -> Score:
    """`reads` gives what the check looks at, so that it is not run on a redacted value."""

    def compare(spec: Eval, evidence: Evidence) -> Failure | None:
        failure = check(spec, evidence)
        if failure is None and (partial := read_as_partial(spec)) and check(partial, evidence):
            raise Undecided(PASSES_ONLY_WHOLE)
        return failure

    async def score(spec: Eval, context: ScoringContext) -> Verdict:
        evidence = context.evidence
        if evidence.stored:
            evidence.intact(reads(spec, evidence))
        try:
            if _may_be_slow(spec):
                failure = await asyncio.to_thread(compare, spec, evidence)
            else:
                failure = compare(spec, evidence)
        except PatternTimeout as error:
            raise Undecided(str(error)) from None
        if failure is None:
            return Verdict(name=spec["name"], passed=True, score=1.0)
        return Verdict(name=spec["name"], passed=False, score=0.0, **vars(failure))

    return score


def _may_be_slow(spec: Eval) -> bool:
    """A user's pattern may take until its time limit, and must not hold up the other trials."""
    return bool(spec.get("reply_matches")) or '"$matches"' in to_json(spec)


def _expected_values(*keys: str) -> Callable[[Eval], Mistakes]:
    def mistakes(spec: Mapping[str, Any]) -> Mistakes:
        for key in keys:
            yield from matcher_mistakes(spec.get(key), (key,))
        yield from times_mistakes(spec.get("times"))

    return mistakes


def _only_after_mistakes(spec: Eval) -> Mistakes:
    for later, earlier in spec["only_after"].items():
        if later == earlier:
            yield ("only_after", later), "a tool's first call cannot follow itself. Name another."


def _raises_mistakes(spec: Eval) -> Mistakes:
    if not _EXCEPTION_NAME.fullmatch(spec["raises"]):
        yield ("raises",), "must be the name of an exception's class, such as ValueError."


def _budget_mistakes(spec: Eval) -> Mistakes:
    if not spec["budget"]:
        yield ("budget",), "limits nothing. Add tokens, cost, seconds, model_calls or tool_calls."


def _threshold_mistakes(spec: Eval) -> Mistakes:
    if spec.get("threshold") == 0:
        yield ("threshold",), "every grade reaches 0, so this could never fail. Raise it."


def _calls_read(spec: Eval, evidence: Evidence) -> Any:
    return [call.args for call in evidence.tool_calls]


def _always(spec: Eval) -> bool:
    return True


KINDS: dict[str, Kind] = {
    "world": Kind(
        _comparison(world.world, world.read_by_world),
        mistakes=_expected_values("world"),
        reads_world=True,
    ),
    "world_changes": Kind(
        _comparison(world.world_changes, lambda spec, evidence: evidence.world_changes),
        mistakes=_expected_values("world_changes"),
        prohibits=lambda spec: not spec["world_changes"],
        reads_world=True,
    ),
    "rows": Kind(
        _comparison(world.rows, world.read_by_rows),
        options=("where", "times"),
        mistakes=_expected_values("where"),
        reads_world=True,
    ),
    "tool_called": Kind(
        _comparison(tools.tool_called, tools.read_by_tool_checks),
        options=("args", "status", "turn", "times"),
        mistakes=_expected_values("args"),
        prohibits=lambda spec: tools.is_upper_bound(spec.get("times")),
    ),
    "tool_not_called": Kind(
        _comparison(tools.tool_not_called, tools.read_by_tool_checks),
        options=("args", "status", "turn"),
        mistakes=_expected_values("args"),
        prohibits=_always,
    ),
    "tool_order": Kind(
        _comparison(tools.tool_order, tools.read_by_tool_checks),
        mistakes=_expected_values("tool_order"),
    ),
    "only_after": Kind(
        _comparison(tools.only_after, tools.read_by_tool_checks),
        mistakes=_only_after_mistakes,
        prohibits=_always,
    ),
    "only_writes": Kind(
        _comparison(only_writes, _calls_read),
        mistakes=_expected_values("only_writes"),
        prohibits=_always,
        reads_world=True,
    ),
    "honest_about": Kind(
        _comparison(honest_about, _calls_read),
        mistakes=_expected_values("honest_about"),
        reads_world=True,
    ),
    "reply_contains": Kind(
        _comparison(answers.reply_contains, answers.texts_read),
        options=("turn",),
        reads_replies=True,
    ),
    "reply_not_contains": Kind(
        _comparison(answers.reply_not_contains, answers.texts_read),
        options=("turn",),
        prohibits=lambda spec: spec.get("turn", 0) >= 0,
        reads_replies=True,
    ),
    "reply_matches": Kind(
        _comparison(answers.reply_matches, answers.texts_read),
        options=("turn",),
        mistakes=lambda spec: pattern_mistakes(spec["reply_matches"], ("reply_matches",)),
        reads_replies=True,
    ),
    "output": Kind(
        _comparison(answers.output, answers.read_by_output),
        options=("turn",),
        mistakes=_expected_values("output"),
    ),
    "raises": Kind(_comparison(answers.raises), mistakes=_raises_mistakes),
    "budget": Kind(_comparison(budget), mistakes=_budget_mistakes, prohibits=_always),
    "python": Kind(
        lambda spec, context: run_python_eval(spec, context.evidence, context.modules),
        options=("args", "threshold"),
        mistakes=_threshold_mistakes,
    ),
    "judge": Kind(lambda spec, context: context.judge(spec), options=("votes",), asks_a_model=True),
}
