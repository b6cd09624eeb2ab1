import asyncio
import base64

import pytest

from plurai_observability.records.scenarios import Exchange, TrialKey, UserFile, UserMove, UserTurn
from plurai_observability.simulation.backend.embedded import EmbeddedBackend
from tests.support.bench_files import one_set, write_files
from tests.support.benches import scenario

CONFIG = {"plurai.config.yaml": "agent.io: {input: [text, file], channels: [cart]}"}


def backend(files=None, **user):
    return EmbeddedBackend(write_files(CONFIG | one_set(scenario(user=user)) | (files or {})))


def move(player, indexes=(), *, trial=1, max_turns=None, interrupt=None):
    history = [Exchange(index=index, user="", reply="", interrupt=interrupt) for index in indexes]
    key = TrialKey(set_id="main", scenario_id="s1", trial=trial)
    return asyncio.run(player.next_turn(key, history, max_turns))


def test_a_script_is_played_to_its_end_and_an_opener_is_no_user_turn():
    player = backend(script=["a", "b"])
    assert [move(player, taken).turn.text for taken in ([], [0], [1], [0, 1])] == list("aabb")
    assert move(player, [0, 1, 2]) == UserMove()


def test_max_turns_cuts_only_a_script_that_has_more():
    player = backend(script=["a", "b"])
    assert move(player, [0], max_turns=1).turn.text == "a"
    assert move(player, [1], max_turns=1) == UserMove(cut_short=True)
    assert move(player, [1, 2], max_turns=2) == UserMove()


def test_trials_cycle_through_the_scripts():
    player = backend(scripts=[["a"], ["b"]])
    assert [move(player, trial=trial).turn.text for trial in (1, 2, 3)] == ["a", "b", "a"]


def test_a_turn_hands_over_files_from_beside_the_set_and_channel_inputs():
    turn = {"text": "See", "files": ["../docs/my résumé.PDF"], "channel_inputs": {"cart": [1]}}
    player = backend({"docs/my résumé.PDF": b"%PDF\xff"}, script=[turn])
    data = base64.b64encode(b"%PDF\xff").decode()
    file = UserFile(name="my résumé.PDF", content_type="application/pdf", data=data)
    assert move(player).turn == UserTurn(text="See", files=[file], channel_inputs={"cart": [1]})


def test_a_file_that_changed_during_the_run_is_the_simulators_fault():
    player = backend({"scenarios/data.json": "[1]"}, script=[{"files": ["data.json"]}])
    write_files({"scenarios/data.json": "[2]"})
    fault = move(player).fault
    assert (fault.owner, fault.turn) == ("simulator", 1)
    assert "data.json: it changed" in fault.message


@pytest.mark.parametrize(
    ("scripted", "offered", "sent"),
    [("no", ["yes", "no"], "no"), (2, ["1", "2"], "2"), (False, [], False)],
)
def test_an_interrupt_gets_its_own_choice_back(scripted, offered, sent):
    player = backend(script=["a", {"interrupt_choice": scripted}])
    assert move(player, [1], interrupt={"choices": offered}).turn.interrupt_choice == sent


def test_a_choice_that_was_not_offered_is_the_simulators_fault():
    player = backend(script=["a", {"interrupt_choice": "ok"}])
    answer = move(player, [1], interrupt={"choices": ["approve", "reject"]})
    assert (answer.turn, answer.fault.owner) == (None, "simulator")
    assert '["approve", "reject"]' in answer.fault.message
