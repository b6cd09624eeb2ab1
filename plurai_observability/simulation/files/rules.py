"""The mistakes that a format alone cannot show: keys that clash, and names that lead nowhere."""

from collections.abc import Sequence
from pathlib import PurePath

from plurai_observability.evals.faults import fault_mistakes
from plurai_observability.evals.kinds import KINDS, mistakes_in
from plurai_observability.evals.mistakes import Steps, matcher_mistakes
from plurai_observability.evals.spec import Eval
from plurai_observability.mocks.world import TYPE, WorldWriteError, check_entity_type
from plurai_observability.records.scenarios import Changes, Rows
from plurai_observability.simulation.files.config import CONFIG_NAME
from plurai_observability.simulation.files.contents import (
    Attachment,
    Bench,
    ScenarioSet,
    with_offset,
)
from plurai_observability.simulation.files.formats import Scenario, Script, ScriptTurn, User
from plurai_observability.simulation.files.mistakes import FileLocation, FileMistake
from plurai_observability.simulation.files.read import beside
from plurai_observability.util.wording import brief, suggest


def check_evals(bench: Bench, evals: Sequence[Eval], location: FileLocation, steps: Steps) -> None:
    """Each eval by itself."""
    declared = bench.config.world_state.entity_types
    for index, spec in enumerate(evals):
        at = (*steps, index)
        location.report_all(mistakes_in(spec), at)
        if declared and "rows" in spec and (kind := spec["rows"]) not in declared:
            remedy = suggest(kind, declared)
            location.report((*at, "rows"), f"{kind!r} is not in world_state.entity_types. {remedy}")
        if "python" in spec and (
            why := bench.modules.mistake(spec["python"], [*spec.get("args", ())])
        ):
            location.report((*at, "python"), why)


def check_names(
    evals: Sequence[Eval], location: FileLocation, steps: Steps, others: Sequence[Eval] = ()
) -> None:
    """A platform keeps one score per name. `others` apply to the same scenario."""
    names = {spec["name"] for spec in others}
    for index, spec in enumerate(evals):
        if spec["name"] in names:
            location.report(
                (*steps, index, "name"), f"two evals are named {spec['name']!r}. Rename one."
            )
        names.add(spec["name"])


def check_fit(evals: Sequence[Eval], scenario: Scenario, location: FileLocation) -> None:
    """Whether this kind of scenario has what the evals read."""
    for spec in evals if "inputs" in scenario else ():
        if any(KINDS[key].reads_replies for key in spec if key in KINDS):
            location.report(
                (), f"eval {spec['name']!r} reads replies, and a pipeline has none. Use output."
            )


def check_rows(
    bench: Bench, rows: Changes | Rows, shared: Rows, location: FileLocation, steps: Steps
) -> None:
    """Rows that go over `shared`."""
    declared = bench.config.world_state.entity_types
    for entity_id, row in rows.items():
        if row is None:
            if entity_id not in shared:
                location.report(
                    (*steps, entity_id),
                    "is empty, which deletes an entity, but the set's world has none of that id. "
                    "Indent its fields under it, or remove it.",
                )
        elif TYPE in row or entity_id not in shared:
            try:
                check_entity_type(entity_id, row, declared)
            except WorldWriteError as error:
                location.report((*steps, entity_id), str(error))


def check_scenario(
    bench: Bench, scenario_set: ScenarioSet, scenario: Scenario, location: FileLocation
) -> None:
    _check_shape(bench, scenario, location)
    if "user" in scenario:
        _check_user(bench, scenario_set, scenario["user"], location)
    own_evals = scenario.get("evals", [])
    check_evals(bench, own_evals, location, ("evals",))
    check_names(own_evals, location, ("evals",), scenario_set.evals)
    check_fit(scenario_set.evals + own_evals, scenario, location)
    for key in ("messages", "interrupt_choice", "channel_inputs"):
        declared = bench.config.agent.context.get(key)
        in_payload = "user" in scenario and not (declared and declared.inject == "request")
        if in_payload and key in scenario.get("agent_context", ()):
            location.report(
                ("agent_context", key), "the payload has a key of this name. Rename it."
            )
    for index, fault in enumerate(scenario.get("inject", ())):
        location.report_all(fault_mistakes(fault), ("inject", index))
    for index, answer in enumerate(scenario.get("mock_answers", ())):
        location.report_all(matcher_mistakes(answer.get("args"), ("mock_answers", index, "args")))
    for index, message in enumerate(scenario.get("resume_seed", ())):
        if "content" not in message and "tool_calls" not in message:
            location.report(("resume_seed", index), "has no content or tool_calls. Add one.")
    if "now" in scenario:
        try:
            with_offset(scenario["now"])
        except ValueError:
            location.report(
                ("now",), f"{brief(scenario['now'])} is not a time. Write 2026-03-01T09:00:00Z."
            )


def _check_shape(bench: Bench, scenario: Scenario, location: FileLocation) -> None:
    """An undeclared shape is left to the runner, whose caller may override it."""
    shape = bench.config.shape
    if "inputs" not in scenario:
        if "user" not in scenario:
            location.report((), "has no user. Add user: {script: [...]}, or inputs for a pipeline.")
        elif shape == "pipeline":
            location.report(("user",), f"{CONFIG_NAME} has shape: pipeline. Give inputs instead.")
    elif "user" in scenario:
        location.report(
            (), "has both user and inputs. Keep user for a dialog, inputs for a pipeline."
        )
    elif shape == "dialog":
        location.report(("inputs",), f"needs shape: pipeline in {CONFIG_NAME}. Or give a user.")
    elif "max_turns" in scenario:
        location.report(("max_turns",), "a pipeline has no turns to limit. Remove it.")
    elif scenario.get("resume_seed"):
        location.report(("resume_seed",), "a pipeline has no conversation to resume. Remove it.")


def _check_user(
    bench: Bench, scenario_set: ScenarioSet, user: User, location: FileLocation
) -> None:
    scripts: list[tuple[Steps, Script]] = [
        (("user", "scripts", index), script) for index, script in enumerate(user.get("scripts", ()))
    ]
    if "script" in user:
        if scripts:
            location.report(("user",), "has both script and scripts. Keep one.")
        scripts.append((("user", "script"), user["script"]))
    if "goal" not in user:
        if "files" in user:
            location.report(
                ("user", "files"), "is for a user with a goal. Put it in a script's turn."
            )
        elif "persona" in user or "knows" in user:
            location.report(("user",), "persona and knows are for a user with a goal. Add goal.")
        elif not scripts:
            location.report(("user",), "says nothing. Add script, scripts or goal.")
    elif files := user.get("files"):
        _check_turn(bench, scenario_set, {"files": files}, location, ("user",))
        if len({PurePath(typed).name for typed in files}) < len(set(files)):
            location.report(("user", "files"), "two files have the same name. Rename one.")
    for steps, script in scripts:
        if not script and "goal" not in user and not bench.config.agent.io.may_open:
            location.report(steps, "is empty. Add a turn, or set agent.io.may_open in the config.")
        for index, turn in enumerate(script):
            if not isinstance(turn, str):
                _check_turn(bench, scenario_set, turn, location, (*steps, index))


def _check_turn(
    bench: Bench, scenario_set: ScenarioSet, turn: ScriptTurn, location: FileLocation, steps: Steps
) -> None:
    io = bench.config.agent.io
    if "text" not in turn and all(value in (None, [], {}) for value in turn.values()):
        location.report(steps, "is empty. Add text, files, interrupt_choice or channel_inputs.")
    if turn.get("files") and "file" not in io.input:
        location.report(
            (*steps, "files"),
            f"the agent takes no files. Add agent.io: {{input: [text, file]}} to {CONFIG_NAME}.",
        )
    for index, typed in enumerate(turn.get("files", ())):
        if typed not in scenario_set.attachments:
            path = beside(scenario_set.file, typed)
            try:
                scenario_set.attachments[typed] = Attachment.of(path)
            except FileMistake as mistake:
                location.report((*steps, "files", index), f"{path}: {mistake}")
    for channel in turn.get("channel_inputs", ()):
        if channel not in io.channels:
            location.report(
                (*steps, "channel_inputs", channel),
                f"is not a declared channel. Add it to agent.io.channels in {CONFIG_NAME}.",
            )
