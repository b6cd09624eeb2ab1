"""Joins the accounts of a turn's model calls: the watcher's, the returned messages and own spans.

A step is one assistant message with the results of the tools that it asked for. The watcher sees
every step that crossed HTTP, in true order. The returned messages add those of a model that runs in
this process, and those that a framework writes itself, such as a hand-back to a supervisor.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace

from plurai_observability.records.events import Message, ModelCall
from plurai_observability.records.messages import Converted, arguments_of


@dataclass
class SeenCall:
    """What the merge needs of one watched call."""

    record: ModelCall
    prompt_end: list[Message]
    """The prompt from its last assistant message on, which holds the results of that step."""
    offered: Sequence[str] = ()
    hosted_results: Sequence[Message] = ()
    """Of the tools that the provider ran itself."""
    answer_id: str | None = None


@dataclass(eq=False)
class Step:
    said: Converted
    call: ModelCall | None
    """None for a message that no model wrote."""
    results: list[Converted] = field(default_factory=list)
    seen: SeenCall | None = None
    returned: bool = True


@dataclass
class Steps:
    earlier_results: list[Converted]
    """They answer calls of an earlier turn, which an interrupt held back."""
    steps: list[Step]

    def messages(self) -> list[Converted]:
        return [*self.earlier_results, *(m for s in self.steps for m in (s.said, *s.results))]


def returned_steps(messages: Sequence[Converted], calls: Sequence[ModelCall]) -> Steps:
    """`calls` has one entry for each assistant message."""
    found, unplaced = Steps([], []), iter(calls)
    for converted in messages:
        if converted.message["role"] == "assistant":
            found.steps.append(Step(converted, next(unplaced)))
        elif converted.message["role"] == "tool":
            (found.steps[-1].results if found.steps else found.earlier_results).append(converted)
    return found


def joined(returned: Steps, seen: Sequence[SeenCall]) -> Steps:
    """Each step once. Watched steps keep their order, and any other follows its predecessor."""
    watched = _watched_steps(seen)
    pairs = _pairs(returned.steps, watched.steps)
    following: dict[Step | None, list[Step]] = {}
    previous = None
    for step in returned.steps:
        if (twin := pairs.get(step)) is None:
            # With the agent's model on the wire, only a count of tokens shows another model's work.
            step.call = step.call if _tokens(step) else None
            following.setdefault(previous, []).append(step)
            continue
        previous = twin
        twin.results, twin.said, twin.returned = _all_results(step, twin), step.said, True
    steps = following.get(None, [])
    for step in watched.steps:
        steps += [step, *following.get(step, ())]
    return Steps(returned.earlier_results or watched.earlier_results, steps)


def _watched_steps(seen: Sequence[SeenCall]) -> Steps:
    """A tool's result is read from the next request that carries its step."""
    found = Steps([], [])
    unanswered: list[Step] = []
    for call in seen:
        if len(call.prompt_end) > 1 and (results := _results(call.prompt_end[1:])):
            if step := _asker(call.prompt_end[0], unanswered):
                step.results += _under_ids_of(step, results)
            elif not found.steps and call.prompt_end[-1]["role"] == "tool":
                found.earlier_results = results
        if call.record.output:
            said = Converted(call.record.output, call.answer_id)
            step = Step(said, call.record, _results(call.hosted_results), call, returned=False)
            found.steps.append(step)
            unanswered += [step] if "tool_calls" in said.message else []
    return found


def _asker(echo: Message, unanswered: list[Step]) -> Step | None:
    """Takes the step that a prompt repeats. Its calls may have been given ids meanwhile."""
    for key in (_calls_with_ids, _calls):
        wanted = key(echo)
        for step in reversed(unanswered):
            has_ids = all(call["id"] for call in step.said.message["tool_calls"])
            if key(step.said.message) == wanted and (key is _calls) != has_ids:
                unanswered.remove(step)
                return step
    return None


def _under_ids_of(step: Step, results: list[Converted]) -> list[Converted]:
    """Some providers give calls no ids, and frameworks make some up. Results then go by order."""
    ids = [call["id"] for call in step.said.message.get("tool_calls", ())]
    if len(ids) != len(results) or {each.message["tool_call_id"] for each in results} == set(ids):
        return results
    return [
        replace(result, message=result.message | {"tool_call_id": call_id})
        for call_id, result in zip(ids, results, strict=True)
    ]


def _results(messages: Sequence[Message]) -> list[Converted]:
    results = (message for message in messages if message["role"] == "tool")
    return [Converted(message, failed=bool(message.get("is_error"))) for message in results]


def _pairs(returned: Sequence[Step], watched: Sequence[Step]) -> dict[Step, Step]:
    """From the surest evidence to the weakest, since a framework may edit a message it returns."""
    keys: list[Callable[[Step], Hashable]] = [
        lambda step: step.said.id and (step.said.id, _calls(step.said.message)),
        lambda step: all(dict(ids := _calls_with_ids(step.said.message))) and ids,
        lambda step: _calls(step.said.message),
        lambda step: not _calls(step.said.message) and str(step.said.message["content"]).strip(),
        _tokens,
        # A model's message that the agent has rewritten is paired with the last of its kind.
        lambda step: (step.seen or _tokens(step)) and (bool(_calls(step.said.message)),),
    ]
    pairs: dict[Step, Step] = {}
    for key in keys:
        if len(pairs) in (len(returned), len(watched)):
            break
        taken = set(pairs.values())
        free: dict[Hashable, list[Step]] = {}
        for step in watched:
            if step not in taken and (name := key(step)):
                free.setdefault(name, []).append(step)
        for step in reversed(returned):
            if step not in pairs and (candidates := free.get(key(step))):
                pairs[step] = candidates.pop()
    return pairs


def _all_results(returned: Step, watched: Step) -> list[Converted]:
    """The returned ones say which have failed. The watched ones fill in what was trimmed away."""
    asked = returned.said.message.get("tool_calls", ())
    if len(returned.results) >= len(asked):
        return returned.results
    answered = {result.message["tool_call_id"] for result in returned.results}
    watched_results = _under_ids_of(returned, watched.results)
    missing = (each for each in watched_results if each.message["tool_call_id"] not in answered)
    return [*returned.results, *missing]


def _calls(message: Message) -> tuple[tuple[str, str], ...]:
    calls = message.get("tool_calls", ())
    return tuple((call["function"]["name"], repr(arguments_of(call))) for call in calls)


def _calls_with_ids(message: Message) -> tuple[tuple[str, str], ...]:
    calls = message.get("tool_calls", ())
    return tuple((call["id"], call["function"]["name"]) for call in calls)


def _tokens(step: Step) -> tuple[int | None, int | None] | None:
    counts = (step.call.input_tokens, step.call.output_tokens) if step.call else (None, None)
    return None if counts == (None, None) else counts
