"""Drafts scenarios in rounds. Each round sees what the earlier ones wrote."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from plurai_observability.authoring.generation.checking import checked, situation_of
from plurai_observability.authoring.generation.prompts import kinds_for, request_for
from plurai_observability.authoring.generation.subject import Subject
from plurai_observability.authoring.set_file import NewSet
from plurai_observability.models import BadAnswer, Caller, Model, ModelError
from plurai_observability.records.events import ModelCall

TAG = "model-written"


@dataclass(kw_only=True)
class Drafter:
    subject: Subject
    model: Model
    out: NewSet
    on_draft: Callable[[dict[str, Any]], None]
    on_note: Callable[[str], None]
    drafts: list[dict[str, Any]] = field(default_factory=list)
    calls: list[ModelCall] = field(default_factory=list)
    _ids_by_situation: dict[str, str] = field(default_factory=dict)
    _provider_failed: bool = False

    async def draft(self, count: int) -> None:
        """Stops early when the provider fails or a whole round gives nothing."""
        self._ids_by_situation = {situation_of(s): s["id"] for s in self.subject.scenarios}
        kinds = kinds_for(self.subject)
        try:
            for asked in range(0, count, len(kinds)):
                before = len(self.drafts)
                await asyncio.gather(*map(self._draft_one, kinds[: count - asked]))
                if self._provider_failed or len(self.drafts) == before:
                    return
        finally:
            await self.model.aclose()

    def write(self) -> None:
        comment = (
            f"Written by a model ({self.model.endpoint.model}) with `plurai scenarios generate`.",
            "Each scenario is well-formed, but nobody has checked that its evals ask for the right",
            "behaviour. Read them before you count a failure against the agent.",
        )
        self.out.write({"scenarios": self.drafts}, comment)

    async def _draft_one(self, kind: str) -> None:
        redactor = self.subject.redactor
        caller = Caller(self.model, "simulator", redactor=redactor)
        request = request_for(kind, self.subject, self.drafts)
        try:
            await caller.ask(request, dict, check=lambda answer: self._keep(answer, kind))
        except BadAnswer as error:
            self.on_note(redactor.text(f"One {kind} scenario is left out: {error}"))
        except ModelError as error:
            if not self._provider_failed:
                self.on_note(redactor.text(f"Drafting stopped: {error}"))
            self._provider_failed = True
        finally:
            self.calls += caller.calls

    def _keep(self, answer: dict[str, Any], kind: str) -> None:
        """Checks and keeps in one step, so that two drafts of a round cannot both be new."""
        draft = checked(self.subject.redactor.copy(answer), kind, self.subject)
        situation = situation_of(draft)
        if twin := self._ids_by_situation.get(situation):
            raise ValueError(f"it repeats the scenario {twin!r}, so write a different one")
        name = self._ids_by_situation[situation] = self.out.claim_id(draft["id"])
        head = {"id": name, "tags": [TAG, kind]}
        self.drafts.append(head | draft | head)
        self.on_draft(self.drafts[-1])
