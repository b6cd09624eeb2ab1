"""Refuses to resume a run with another bench, agent or model than the one it began with."""

from collections.abc import Iterator

from plurai_observability.process.agent_files import model_variables
from plurai_observability.runner.player import Player, files_of
from plurai_observability.settings.settings import Settings
from plurai_observability.store.reader import RunStore
from plurai_observability.store.usage import usage_by_role
from plurai_observability.util.errors import UsageError
from plurai_observability.util.wording import listed

# Each of our models, with the roles whose calls it answers.
_ROLES = {"the simulator's model": {"simulator", "tool"}, "the judge's model": {"judge"}}


def models_in_use(settings: Settings) -> dict[str, str]:
    """Our own models, and the variables by which an agent commonly picks its own."""
    ours = zip(_ROLES, (settings.simulator.model, settings.judge.model), strict=True)
    private = settings.private_prefixes()
    variables = {n: v for n, v in settings.variables.values.items() if not n.startswith(private)}
    return {name: model for name, model in ours if model} | model_variables(variables)


def require_unchanged(earlier: RunStore, player: Player, settings: Settings) -> None:
    before, now = earlier.info.fingerprint, player.fingerprint()
    changed = [part for part in before | now if before.get(part) != now.get(part)]
    if files := files_of(player):
        edited = files.continue_from(earlier.info.files)
        changed = changed or edited
    changed += _changed_models(earlier, models_in_use(settings))
    if changed:
        raise UsageError(
            f"The bench has changed since this run began: {listed(changed)}. Undo the change "
            "to resume, or start a new run with another --out."
        )


def _changed_models(earlier: RunStore, now: dict[str, str]) -> Iterator[str]:
    if (before := earlier.info.models) is None:
        return
    for name in before | now:
        if before.get(name) == now.get(name):
            continue
        # A model of ours that has answered nothing may be replaced, as when its name was wrong.
        if name not in _ROLES or _ROLES[name] & usage_by_role(earlier).keys():
            yield f"{name} (it was {before.get(name, 'not set')})"
