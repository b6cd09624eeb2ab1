"""Applies a scenario's evals to a trial."""

from collections.abc import Sequence

from plurai_observability.backend.checks import COMPARISONS
from plurai_observability.backend.evidence import Evidence, Undecided
from plurai_observability.backend.python_evals import run_python_eval
from plurai_observability.bench.eval_modules import EvalModules
from plurai_observability.bench.formats import Eval, check_of
from plurai_observability.records.scenarios import Scoring
from plurai_observability.records.trials import Verdict


async def score(evals: Sequence[Eval], evidence: Evidence, modules: EvalModules) -> Scoring:
    return Scoring(
        verdicts=[await _verdict(spec, evidence, modules) for spec in evals],
        world_changes=evidence.known_world.changes if evidence.known_world else {},
    )


async def _verdict(spec: Eval, evidence: Evidence, modules: EvalModules) -> Verdict:
    try:
        if "python" in spec:
            wrong = await run_python_eval(spec, evidence, modules)
        else:
            wrong = COMPARISONS[check_of(spec)](spec, evidence)
    except Undecided as reason:
        return Verdict(name=spec["name"], passed=None, score=None, comment=str(reason))
    return Verdict(name=spec["name"], passed=not wrong, score=float(not wrong), comment=wrong)
