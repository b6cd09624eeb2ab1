"""A run's episodes as plain data, for training."""

from collections.abc import Iterator
from typing import Any

from plurai_observability.environments.policy import TRUNCATIONS
from plurai_observability.records.events import ToolEvent, TurnEvent
from plurai_observability.records.trials import DatasetItem, FinishedTrial
from plurai_observability.store.reader import RunStore


def trajectories(store: RunStore) -> Iterator[dict[str, Any]]:
    """One for each finished episode, in the Benchmark's order."""
    for row in store.rows():
        trial = store.trial(row.id)
        if trial.result.stop_reason is not None:
            yield _trajectory(store.item(row.scenario_id), trial)


def _trajectory(item: DatasetItem, trial: FinishedTrial) -> dict[str, Any]:
    start, result = trial.start, trial.result
    (turn,) = (event for event in trial.events if isinstance(event, TurnEvent))
    steps = [event for event in trial.events if isinstance(event, ToolEvent) and event.app]
    rewards = [step.reward for step in steps if step.reward is not None]
    return {
        "run_id": start.run_id,
        "task_id": start.scenario_id,
        "trial": start.trial,
        "agent_version": start.agent_version,
        "instructions": item.input["instructions"],
        "first_observation": turn.agent_state.get("first_observation", ""),
        "steps": [
            {
                "app": step.app,
                "action": step.action,
                "arguments": step.args,
                # The result of a step that broke its App is a fault, which no Agent saw.
                "observation": None if step.reward is None and not step.rewards else step.result,
                "reward": step.reward,
                "rewards": step.rewards,
                "terminated": step is steps[-1] and result.stop_reason == "terminated",
                "truncated": step is steps[-1] and result.stop_reason in TRUNCATIONS,
            }
            for step in steps
        ],
        "total_reward": sum(rewards, 0.0) if len(rewards) == len(steps) else None,
        "messages": [said for call in turn.model_calls for said in (*call.input, call.output)],
        "response": turn.reply,
        "stop_reason": result.stop_reason,
        "status": result.status,
        "scores": {verdict.name: verdict.score for verdict in result.verdicts},
        "receipt": result.receipt,
    }
