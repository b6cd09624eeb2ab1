"""However much of its history an agent returns, each message is counted once."""

import itertools

import pytest
from langchain_core.messages import convert_to_messages

from tests.harness.turns.turns import Trial, listed, outputs, result, says, user

SYSTEM = {"role": "system", "content": "Be brief."}
ASKS = {"prompt": "Sure?", "choices": ["yes"]}
SEED = [user("yes"), says("", ("c", "find", {})), result("c"), says("OK")]
WINDOWS = {
    "whole": lambda history, new: history,
    "turn": lambda history, new: history[-new:],
    "turn without the user": lambda history, new: history[1 - new :],
    "trimmed": lambda history, new: history[-6:],
    "trimmed behind a system prompt": lambda history, new: [SYSTEM, *history[-5:]],
}


def with_ids(messages, ids):
    converted = convert_to_messages(messages)
    for message in converted:
        message.id = str(next(ids))
    return converted


@pytest.mark.parametrize("window", WINDOWS)
@pytest.mark.parametrize("ids", [False, True])
@pytest.mark.parametrize("seed", [[], SEED])
@pytest.mark.parametrize("said", ["yes", "words that the harness rewrites"])
def test_identical_turns_are_each_counted_once(window, ids, seed, said):
    numbers = itertools.count()
    store = (lambda messages: with_ids(messages, numbers)) if ids else list
    trial, history = Trial(seed=seed), store(seed)
    for _ in range(4):
        history += store(SEED)
        answer = trial.read({"messages": WINDOWS[window](history, len(SEED))}, said)
        assert (outputs(answer), listed(answer)) == (["", "OK"], [("find", "c", "ok")])


@pytest.mark.parametrize("seed", [[], SEED, SEED[:1], [says("Welcome")]])
def test_an_opener_counts_nothing_from_the_seed(seed):
    trial = Trial(seed=seed)
    history = [SYSTEM, *seed, says("Hello again")]
    assert outputs(opener := trial.read(history, said=None)) == ["Hello again"]
    assert opener.tool_calls == []
    assert outputs(trial.read([*history, user("hi"), says("Hi")])) == ["Hi"]


def test_a_silent_opener_does_not_repeat_the_seed():
    assert Trial(seed=SEED).read(SEED, said=None).model_calls == []


@pytest.mark.parametrize("keep", [9, 2])
@pytest.mark.parametrize("ids", [False, True])
def test_a_resumed_interrupt_counts_only_what_it_adds(keep, ids):
    history = [user("refund"), says("One moment."), says("Sure?"), says("Done.")]
    history = with_ids(history, itertools.count()) if ids else history
    trial = Trial()
    trial.read({"messages": history[:3], "interrupt": ASKS}, "refund")
    again = trial.read({"messages": history[:3], "interrupt": ASKS}, "yes")
    assert (again.reply, again.model_calls) == ("", [])
    done = trial.read({"messages": history[-keep:]}, "yes")
    assert outputs(done) == ["Done."]
    assert done.model_calls[0].input == []


def test_a_message_edited_during_an_interrupt_is_not_new():
    history = with_ids([user("go"), says("Draft"), says("Sent.")], itertools.count())
    trial = Trial()
    trial.read({"messages": history[:2], "interrupt": ASKS}, "go")
    history[1].content = "Edited draft"
    assert outputs(trial.read({"messages": history}, "yes")) == ["Sent."]


def test_the_same_question_may_be_asked_twice():
    trial = Trial()
    for _ in range(2):
        assert trial.read({"messages": [says("Sure?")], "interrupt": ASKS}).reply == "Sure?"


def test_an_agent_that_prompts_itself_loses_no_model_call():
    answer = Trial().read([user("hi"), says("Draft"), user("Critique that."), says("Final")])
    assert (outputs(answer), answer.reply) == (["Draft", "Final"], "Final")


def test_a_system_prompt_may_share_an_item_with_the_users_message():
    parts = [("system-prompt", "Be brief."), ("user-prompt", "hi")]
    request = {"kind": "request", "parts": [{"part_kind": k, "content": c} for k, c in parts]}
    answer = Trial().read([request, says("OK")])
    assert answer.model_calls[0].input == [{"role": "system", "content": "Be brief."}, user("hi")]


def test_results_left_by_a_silent_turn_are_input_to_the_next_call():
    trial = Trial()
    history = [user("hi"), says("", ("c", "render", {})), result("c")]
    trial.read(history)
    answer = trial.read([*history, user("more"), says("OK")], "more")
    assert answer.model_calls[0].input == [result("c"), user("more")]
    assert answer.tool_calls == []


@pytest.mark.parametrize("turn", [[user("hi"), says("OK")], [says("OK")]])
def test_work_per_turn_does_not_grow_with_the_history(turn):
    class Counting(list):
        reads = 0

        def __getitem__(self, index):
            found = super().__getitem__(index)
            self.reads += len(found) if isinstance(index, slice) else 1
            return found

        def __iter__(self):
            return iter(self[:])

    trial, history, reads = Trial(), Counting(), []
    for _ in range(50):
        history += turn
        history.reads = 0
        assert outputs(trial.read({"messages": history})) == ["OK"]
        reads.append(history.reads)
    assert reads[-1] == reads[2]
