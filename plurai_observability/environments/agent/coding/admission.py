"""Refuses, before the run, a Task whose policy a vendor's program cannot be held to."""

from collections.abc import Iterator, Sequence

from plurai_observability.environments.agent.coding.base import VendorHarness
from plurai_observability.environments.outline import TaskOutline
from plurai_observability.environments.policy import HarnessPolicy
from plurai_observability.util.errors import UsageError


def check_tasks(harness: VendorHarness, tasks: Sequence[TaskOutline], *, here: bool) -> None:
    """Unless the trials play `here`, the program need not be on this machine."""
    if here and any(task.runtime.kind != "docker" for task in tasks):
        harness.locate()
    for task in tasks:
        removals = task.policy.removals(task.runtime)
        by_runtime = set(HarnessPolicy().removals(task.runtime))
        denied, undone = set(removals), []
        while found := list(harness.unenforceable(denied, by_runtime)):
            undone += found
            denied |= {other for _, other in found}
        if undone:
            name = undone[0][0]
            others = " and ".join(sorted({other for _, other in undone}))
            raise UsageError(
                f"The Task {task.id!r} denies {name}, because {removals[name]}. The Harness "
                f"{harness.name!r} cannot enforce that while it keeps {others}. Add {others} to "
                "denied_capabilities, or use another Harness."
            )


def warnings(harness: VendorHarness, tasks: Sequence[TaskOutline]) -> Iterator[str]:
    local = (task for task in tasks if not task.runtime.isolated)
    reach = {"shell", "code_execution", "file_read", "file_edit"}.intersection(harness.capabilities)
    if any(reach - set(task.policy.removals(task.runtime)) for task in local):
        yield (
            f"In the local Runtime, {harness.name} uses its tools on this machine without asking, "
            'and can read the Benchmark\'s file. To stop that, set "kind": "sandbox" or "docker".'
        )
