"""The Agent's model, which the runner calls on the Harness's behalf."""

from collections.abc import Mapping

from plurai_observability.environments.agent.built_in import vendor_harness
from plurai_observability.environments.agent.coding.relay import RelayCaller, RelayModel
from plurai_observability.environments.outline import AgentOutline
from plurai_observability.environments.play.benchmark import InspectedBenchmark
from plurai_observability.models import Cache, Caller, Endpoint, Model
from plurai_observability.models.cache import FOLDER
from plurai_observability.models.prices import has_price, has_price_list
from plurai_observability.records.credentials import is_secret
from plurai_observability.records.trials import TrialStart
from plurai_observability.runner.options import RunOptions
from plurai_observability.util.errors import UsageError, missing_extra


class AgentModel:
    def __init__(
        self,
        agent: AgentOutline,
        benchmark: InspectedBenchmark,
        options: RunOptions,
        variables: Mapping[str, str],
    ) -> None:
        mode = options.cache or "off"
        self._agent = agent
        self._priced = options.max_cost is not None
        folder, secrets = (
            benchmark.source.parent / FOLDER,
            set(filter(is_secret, benchmark.secrets)),
        )
        self._cache = (
            None if mode == "off" else Cache(folder, mode, secrets, patterns=benchmark.redact)
        )
        self._model = Model(_endpoint(agent, variables)) if agent.endpoint["model"] else None
        if self._model and (vendor := vendor_harness(agent.harness)):
            if self._cache:
                raise UsageError(
                    f"The requests of {vendor.name} differ from run to run, so they cannot be "
                    "replayed. Leave out --cache."
                )
            self._model = RelayModel(self._model.endpoint, vendor)

    def check(self) -> None:
        """Raises UsageError. A Harness with its own loop may never call the model."""
        if self._model is None:
            return
        if self._cache and self._cache.mode == "replay":
            if not self._cache.folder.is_dir():
                raise UsageError(f"There is no {self._cache.folder}. Run once with --cache record.")
            return
        if self._agent.native_loop or self._agent.built_in:
            self._model.prepare()
        if self._priced and not has_price(self._model.endpoint):
            if not has_price_list():
                raise missing_extra(
                    f"--max-cost, for the price of {self._model.endpoint.model},", "models"
                )
            raise UsageError(
                f"--max-cost needs the price of {self._model.endpoint.model}. Give the Agent "
                "price=(input, output), in US dollars per million tokens."
            )

    def caller(self, start: TrialStart) -> Caller | None:
        if self._model is None:
            return None
        if isinstance(self._model, RelayModel):
            return RelayCaller(self._model)
        scope = (self._agent.name, start.scenario_id, start.trial)
        return Caller(self._model, "agent", cache=self._cache, scope=scope)

    async def aclose(self) -> None:
        if self._model:
            await self._model.aclose()


def _endpoint(agent: AgentOutline, variables: Mapping[str, str]) -> Endpoint:
    fields = dict(agent.endpoint)
    fields["price"] = fields["price"] and tuple(fields["price"])
    # A vendor's key is never sent to a server that only the Agent names.
    if not fields["base_url"]:
        vendor = fields["model"].partition("/")[0].upper()
        fields["base_url"] = variables.get(f"{vendor}_BASE_URL")
        fields["api_key"] = fields["api_key"] or variables.get(f"{vendor}_API_KEY")
    return Endpoint(**fields)
