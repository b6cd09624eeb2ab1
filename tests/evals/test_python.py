import asyncio
import sys

import pytest

from plurai_observability.evals import modules
from plurai_observability.records.events import ToolEvent, TurnEvent
from plurai_observability.records.scenarios import Played, Selection, TrialKey
from plurai_observability.simulation.backend.embedded import EmbeddedBackend
from tests.support.bench_files import one_set, write_files
from tests.support.benches import scenario

KEY = TrialKey(set_id="main", scenario_id="s1")
WORLD = {"o1": {"_entity_type": "order", "items": ["a"]}}
WRITTEN = {"o1": {"_entity_type": "order", "items": ["a", "b"]}}
CHECK = {"name": "e", "python": "checks:check"}


def backend(source, evals=(CHECK,), folder="bench", files=None):
    contents = {"checks.py": source, **one_set(scenario(evals=evals), world=WORLD), **(files or {})}
    return EmbeddedBackend(write_files(contents, folder))


def played(written=WRITTEN):
    events = [ToolEvent(turn=1, tool="add", args={"sku": "b"}), TurnEvent(index=1, reply="Added.")]
    return Played(events=events, written=written)


def verdicts(scorer, trial=None):
    return asyncio.run(scorer.score(KEY, trial or played())).verdicts


@pytest.mark.parametrize("prefix", ["def", "async def"])
@pytest.mark.parametrize(
    ("body", "passed", "comment"),
    [
        ("return trial.replies == ['Added.']", True, ""),
        ("return trial.tool_calls[0].args == trial.turns[0]['tool_calls'][0]['args']", True, ""),
        ("return trial.world['o1']['items'] == trial.world_changes['o1']['items']", True, ""),
        ("return False", False, "checks:check returned False"),
        ("return []", None, "returned []. Return True, False or a number"),
        ("assert 1 == 2, 'too few items'", False, "too few items"),
        ("assert not trial.replies", False, "checks.py, line 2: assert not trial.replies"),
        ("trial.replies", None, "returned None. Return True, False or a number"),
        ("return trial.said == ['Added.']", True, ""),
        ("return 0.2", False, "scored 0.2, below the threshold of 1"),
        ("return trial.world['x']", None, "raised KeyError: 'x' (checks.py, line 2)"),
        ("raise TimeoutError('db')", None, "raised TimeoutError: db"),
        ("raise SystemExit", None, "raised SystemExit"),
    ],
)
def test_what_a_function_does_decides_the_verdict(prefix, body, passed, comment):
    (verdict,) = verdicts(backend(f"{prefix} check(trial):\n    {body}"))
    assert verdict.passed is passed
    assert comment in verdict.comment


def test_an_unknown_world_matters_only_to_a_function_that_reads_it():
    source = """
        def check(trial): return bool(trial.replies)
        def reads(trial): return not trial.world_changes
    """
    scorer = backend(source, [CHECK, {"name": "reads", "python": "checks:reads"}])
    assert [verdict.passed for verdict in verdicts(scorer, played(None))] == [True, None]


def test_an_eval_cannot_alter_what_others_see():
    source = """
        def check(trial, wanted):
            seen = (trial.world["o1"]["items"], trial.world_changes["o1"]["items"], wanted)
            intact = all(items == ["a", "b"] for items in seen) and trial.tool_calls[0].args
            intact = bool(intact and trial.replies and trial.turns[0].reply)
            for part in (*seen, trial.tool_calls[0].args, trial.turns[0], trial.replies):
                part.clear()
            return intact
    """
    scorer = backend(source, [{**CHECK, "name": n, "args": {"wanted": ["a", "b"]}} for n in "ab"])
    trial = played()
    assert [verdict.passed for _ in range(2) for verdict in verdicts(scorer, trial)] == [True] * 4
    assert trial == played()


def test_two_benches_keep_their_own_modules_and_neighbours():
    source = """
        from __future__ import annotations
        import dataclasses, limits
        from lib.words import WORD

        @dataclasses.dataclass
        class Seen:
            amount: int

        def check(trial):
            import late
            assert False, f"{Seen(limits.AMOUNT).amount} {WORD} {late.WORD}"
    """
    scorers = [
        backend(
            source,
            folder=f"bench{n}",
            files={"limits.py": f"AMOUNT = {n}"}
            | dict.fromkeys(["lib/words.py", "late.py"], f"WORD = 'w{n}'"),
        )
        for n in (1, 2)
    ]
    assert [verdicts(scorer)[0].comment for scorer in scorers] == ["1 w1 w1", "2 w2 w2"]
    assert not {"checks", "limits", "lib", "late"} & sys.modules.keys()


def test_an_eval_imports_the_project_around_the_bench():
    write_files({"shop_rules.py": "LIMIT = 3"}, "project")
    source = "from shop_rules import LIMIT\ndef check(trial): return LIMIT == 3"
    assert verdicts(backend(source, folder="project/bench"))[0].passed


BLOCKING = """
    import threading
    started, release = threading.Event(), threading.Event()
    async def check(trial):
        started.set()
        return release.wait(100)
"""


def test_a_blocking_eval_leaves_the_event_loop_free():
    scorer = backend(BLOCKING)
    module = scorer.bench.modules.function("checks:check").__globals__

    async def release_from_the_loop():
        scoring = asyncio.create_task(scorer.score(KEY, played()))
        await asyncio.to_thread(module["started"].wait)
        module["release"].set()
        return await scoring

    assert asyncio.run(release_from_the_loop()).verdicts[0].passed


def test_an_eval_that_hangs_is_undecided(monkeypatch):
    scorer = backend(BLOCKING)
    monkeypatch.setattr(modules, "TIMEOUT_SECONDS", 0.05)
    (verdict,) = verdicts(scorer)
    scorer.bench.modules.function("checks:check").__globals__["release"].set()
    assert (verdict.passed, verdict.comment) == (None, "checks:check gave no answer in 0.05 s.")


def test_the_fingerprint_follows_the_code_of_an_eval_and_of_its_neighbours():
    def fingerprint(answer, limit):
        source = f"import limits\ndef check(trial): return {answer}"
        scorer = backend(source, files={"limits.py": f"AMOUNT = {limit}"})
        return asyncio.run(scorer.catalog(Selection())).fingerprint

    assert fingerprint(1, 1) == fingerprint(1, 1)
    assert len({fingerprint(1, 1), fingerprint(0, 1), fingerprint(1, 2)}) == 3
