"""Applies a scenario's evals to a trial."""

import asyncio
from collections.abc import Sequence
from functools import partial

from plurai_observability.evals.builtin import COMPARISONS, read_by
from plurai_observability.evals.evidence import Evidence, Undecided
from plurai_observability.evals.modules import EvalModules
from plurai_observability.evals.python import run_python_eval
from plurai_observability.evals.spec import Eval, check_of
from plurai_observability.models.roles import Roles
from plurai_observability.records.scenarios import Scoring, TrialKey
from plurai_observability.records.trials import Verdict


async def score(
    evals: Sequence[Eval], evidence: Evidence, modules: EvalModules, roles: Roles, key: TrialKey
) -> Scoring:
    verdicts = {s["name"]: await _verdict(s, evidence, modules) for s in evals if "judge" not in s}
    judging = [_judged(spec, evidence, roles, key) for spec in evals if "judge" in spec]
    judged = await asyncio.gather(*judging) if judging else []
    verdicts |= {verdict.name: verdict for part in judged for verdict in part.verdicts}
    # A judge's outage must not excuse, or win a replay for, a trial that has already failed.
    failed = any(verdict.passed is False for verdict in verdicts.values())
    return Scoring(
        verdicts=[verdicts[spec["name"]] for spec in evals],
        world_changes=evidence.world_changes,
        world_digest=evidence.world_digest,
        faults=[fault for part in judged for fault in part.faults if not failed],
        model_calls=[call for part in judged for call in part.model_calls],
    )


async def _judged(spec: Eval, evidence: Evidence, roles: Roles, key: TrialKey) -> Scoring:
    from plurai_observability.evals.judge import judge

    try:
        return await judge(spec, evidence, partial(roles.caller, "judge", key, spec["name"]))
    except Undecided as reason:
        return Scoring(verdicts=[_undecided(spec, reason)])


async def _verdict(spec: Eval, evidence: Evidence, modules: EvalModules) -> Verdict:
    try:
        if "python" in spec:
            wrong = await run_python_eval(spec, evidence, modules)
        else:
            if evidence.stored:
                evidence.intact(read_by(spec, evidence))
            wrong = COMPARISONS[check_of(spec)](spec, evidence)
    except Undecided as reason:
        return _undecided(spec, reason)
    return Verdict(name=spec["name"], passed=not wrong, score=float(not wrong), comment=wrong)


def _undecided(spec: Eval, reason: Undecided) -> Verdict:
    return Verdict(name=spec["name"], passed=None, score=None, comment=str(reason))
