import asyncio

import pytest

from plurai_observability.records.scenarios import Injection, Played, Selection, TrialKey
from plurai_observability.records.trials import DatasetItem
from plurai_observability.simulation.backend.embedded import EmbeddedBackend
from plurai_observability.util.errors import UsageError
from tests.support.bench_files import one_set, write_files
from tests.support.benches import ANY_REPLY, scenario

WORLD = {"o1": {"_entity_type": "order"}}
SHARED_EVAL = {"name": "untouched", "world_changes": {}}
SEED = [{"role": "user", "content": "earlier"}]
INJECT = [{"tool": "pay", "result": None}, {"tool": "pay", "call": 2, "error": "down"}]
FILES = {
    **one_set(
        scenario("late", tags=["refund"], resume_seed=SEED, inject=INJECT, now="2026-03-01"),
        scenario("lost", tags=["slow"], evals=[{"name": "o", "tool_order": ["find", "pay"]}]),
        world=WORLD,
        evals=[SHARED_EVAL],
    ),
    "scenarios/other.jsonl": {"id": "batch", "tags": ["refund"], "inputs": {"n": 1}},
    "evals/tone.yaml": "- {name: polite, reply_contains: please}",
    "evals/clash.json": [ANY_REPLY],
}


def backend(changed=None):
    return EmbeddedBackend(write_files(FILES | (changed or {})))


def catalog(changed=None, **selection):
    return asyncio.run(backend(changed).catalog(Selection(**selection)))


@pytest.mark.parametrize(
    ("selection", "ids"),
    [
        ({}, ["late", "lost", "batch"]),
        ({"set_id": "other"}, ["batch"]),
        ({"scenario_ids": ["batch", "late", "late"]}, ["late", "batch"]),
        ({"tags": ["refund"]}, ["late", "batch"]),
        ({"tags": ["refund", "slow"], "set_id": "main"}, ["late", "lost"]),
    ],
)
def test_a_selection_keeps_file_order(selection, ids):
    assert [item.scenario_id for item in catalog(**selection).items] == ids


@pytest.mark.parametrize(
    ("selection", "message"),
    [
        ({"set_id": "mian"}, "no scenario set 'mian'. Did you mean 'main'?"),
        ({"scenario_ids": ["late", "lots"]}, "no scenario 'lots'. Did you mean 'lost'?"),
        ({"set_id": "other", "scenario_ids": ["late"]}, "in the set 'other'"),
        ({"tags": ["refunds"]}, "Did you mean 'refund'?"),
        ({"scenario_ids": ["late"], "tags": ["slow"]}, "None of the scenarios"),
        ({"eval_set_id": "x"}, "no eval set 'x'. Use one of: clash, tone."),
        ({"eval_set_id": "clash"}, "two evals are named 'replied'"),
        ({"eval_set_id": "tone"}, "a pipeline has none"),
    ],
)
def test_a_selection_that_cannot_be_played_is_refused(selection, message):
    with pytest.raises(UsageError) as raised:
        catalog(**selection)
    assert message in str(raised.value)


def test_the_catalog_tells_the_runner_what_to_check():
    found = catalog()
    assert (found.resumed, found.pipelines) == (["late"], ["batch"])
    assert found.tools == {"pay": "late", "find": "lost"}


@pytest.mark.parametrize(
    ("entry", "setting"),
    [
        (scenario("m", user={"goal": "A refund", "knows": {"id": 1}}), "SIMULATOR__MODEL"),
        (scenario("m", evals=[{"name": "kind", "judge": "It is kind."}]), "JUDGE__MODEL"),
    ],
)
def test_only_a_selection_that_needs_a_model_is_refused_without_one(entry, setting):
    loaded = backend(one_set(entry, scenario("scripted")))
    with pytest.raises(UsageError, match=f"'m'.* needs a language model. Set {setting}"):
        asyncio.run(loaded.catalog(Selection()))
    assert asyncio.run(loaded.catalog(Selection(scenario_ids=["scripted"]))).items


def test_a_setup_is_the_same_for_every_trial_and_never_copies_the_shared_world():
    loaded = backend()
    first, second = (
        asyncio.run(loaded.setup(TrialKey(set_id="main", scenario_id="late", trial=trial)))
        for trial in (1, 2)
    )
    assert first == second
    assert first.item == catalog(set_id="main", eval_set_id="tone").items[0]
    assert first.item == DatasetItem(
        set_id="main",
        scenario_id="late",
        input={
            "user": {"script": ["hello"]},
            "resume_seed": SEED,
            "inject": INJECT,
            "now": "2026-03-01",
        },
        expected={"evals": [SHARED_EVAL, ANY_REPLY]},
        tags=["refund"],
    )
    assert (first.world, first.has_shared_world, first.resume_seed) == ({}, True, SEED)
    assert first.now == "2026-03-01T00:00:00+00:00"
    assert first.inject == [
        Injection(tool="pay", replaces_result=True),
        Injection(tool="pay", call=2, error="down"),
    ]
    assert asyncio.run(loaded.shared_world("main")) is loaded.bench.sets["main"].world


def test_an_eval_set_applies_only_when_named():
    def names(eval_set_id):
        key = TrialKey(set_id="main", scenario_id="late", eval_set_id=eval_set_id)
        scoring = asyncio.run(loaded.score(key, Played(events=[], written={})))
        return [verdict.name for verdict in scoring.verdicts]

    loaded = backend()
    assert names("tone") == ["untouched", "replied", "polite"]
    assert names(None) == ["untouched", "replied"]


def test_the_fingerprint_follows_what_is_selected_and_nothing_else():
    def fingerprint(text="a", total=1, wanted="a", file="a", other="a"):
        files = one_set(
            scenario(script=[{"text": text, "files": ["../note.txt"]}]),
            scenario("unselected", script=[other]),
            world={"o1": {"_entity_type": "order", "total": total}},
        ) | {
            "plurai.config.yaml": "agent.io.input: [text, file]",
            "note.txt": file,
            "evals/tone.yaml": [{"name": "t", "reply_contains": wanted}],
        }
        return catalog(files, scenario_ids=["s1"], eval_set_id="tone").fingerprint

    assert fingerprint() == fingerprint(other="b")
    edits = [{}, {"text": "b"}, {"total": 2}, {"wanted": "b"}, {"file": "b"}]
    assert len({fingerprint(**edit) for edit in edits}) == len(edits)
