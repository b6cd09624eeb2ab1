"""Picks the Tasks and the Agents of a Benchmark that a run's options ask for."""

from collections.abc import Sequence
from dataclasses import replace

from plurai_observability.environments.outline import AgentOutline, TaskOutline
from plurai_observability.runner.options import RunOptions
from plurai_observability.runner.player import SeveralRuns
from plurai_observability.store.database import holds_run
from plurai_observability.store.folders import FolderNames
from plurai_observability.util.errors import UsageError
from plurai_observability.util.wording import listed, suggest


def refuse_bench_options(options: RunOptions) -> None:
    if options.eval_set_id:
        raise UsageError("--eval-set-id is for benches. Add a Verifier to the Tasks instead.")
    if options.isolation == "reuse":
        raise UsageError("Each episode gets new processes. Leave out --isolation reuse.")


def choose_tasks(name: str, tasks: Sequence[TaskOutline], options: RunOptions) -> list[TaskOutline]:
    _require("Benchmark", [options.scenario_set_id or name], [name])
    # A Task that failed in an earlier run may have been deleted since.
    if not (options.failed and any(task.id in options.scenario_id for task in tasks)):
        _require("Task", options.scenario_id, [task.id for task in tasks])
    _require("Task with the tag", options.tag, [tag for task in tasks for tag in task.tags])
    ids, tags = set(options.scenario_id), set(options.tag)
    chosen = [t for t in tasks if (not ids or t.id in ids) and (not tags or tags & set(t.tags))]
    if not chosen:
        raise UsageError(
            f"None of the Tasks {listed(options.scenario_id)} has one of the tags "
            f"{listed(options.tag)}. Select by id or by tag alone."
        )
    return chosen


def choose_agents(agents: Sequence[AgentOutline], options: RunOptions) -> list[AgentOutline]:
    _require("Agent", [options.agent] if options.agent else [], [agent.name for agent in agents])
    return [agent for agent in agents if options.agent in (None, agent.name)]


def one_run_per_agent(agents: Sequence[AgentOutline], options: RunOptions) -> SeveralRuns:
    names = [agent.name for agent in agents]
    if options.out and holds_run(options.out):
        raise UsageError(f"{options.out} holds one Agent's run. Name that Agent with --agent.")
    runs = [
        replace(
            options,
            agent=name,
            agent_version=f"{options.agent_version}/{name}" if options.agent_version else name,
            out=options.out and options.out / folder,
        )
        for name, folder in zip(
            names, map(FolderNames().take, (n.replace(".", "_") for n in names)), strict=True
        )
    ]
    for run in runs:
        if run.out and holds_run(run.out) and not options.resume:
            raise UsageError(
                f"{run.out} already holds a run. Continue with --resume, or name another --out."
            )
    return SeveralRuns(f"The file has several Agents. Name one of: {listed(names)}.", runs)


def _require(kind: str, names: Sequence[str], known: Sequence[str]) -> None:
    distinct = dict.fromkeys(known)
    for name in names:
        if name not in distinct:
            raise UsageError(f"There is no {kind} {name!r}. {suggest(name, distinct)}")
