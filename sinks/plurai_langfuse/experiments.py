"""Langfuse shows one trace per item of an experiment, so each trial number gets an experiment."""

import hashlib
import json
from typing import Any, NamedTuple

from plurai_observability.bridge import Item


class TrialExperiment(NamedTuple):
    id: str
    name: str
    description: str
    dataset_id: str
    metadata: dict[str, Any]


def experiment_of(state: dict[str, Any], trial: int) -> TrialExperiment:
    """`state` is what `sync_dataset` left in `Experiment.state`."""
    name, metadata = f"{state['name']} trial {trial}", state["metadata"]
    description = f"Trial {trial} of each scenario"
    if version := metadata.get("agent_version"):
        description += f", against agent version {version}"
    # The formula that Langfuse's server and SDK share.
    parts = ["langfuse-experiment-v1", state["project_id"], state["dataset_id"], name]
    encoded = json.dumps(parts, separators=(",", ":"), ensure_ascii=False).encode()
    return TrialExperiment(
        id=hashlib.sha256(encoded).hexdigest()[:16],
        name=name,
        description=description,
        dataset_id=state["dataset_id"],
        metadata=metadata | {"trial": trial},
    )


def item_id(state: dict[str, Any], item: Item) -> str:
    """The dataset item that stands for a scenario: ours, or the one that it was pulled from."""
    return str(state.get("sources", {}).get(item.id, item.id))
