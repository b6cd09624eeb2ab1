"""The search: unbroken trials, then variants breadth first, with each finding played again."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from plurai_observability.records.events import FaultEvent, ToolEvent, TurnEvent
from plurai_observability.records.scenarios import KnownTools, Rows
from plurai_observability.records.trials import DatasetItem, FinishedTrial
from plurai_observability.runner.trials import TrialSpec
from plurai_observability.search.calls import own_calls
from plurai_observability.search.explore import planting
from plurai_observability.search.explore.exceptions import ToolExceptions
from plurai_observability.search.explore.faults import Fault, faults_after
from plurai_observability.search.explore.results import (
    Exploration,
    Finding,
    Outcome,
    PlayedVariant,
)
from plurai_observability.search.explore.rounds import Round
from plurai_observability.search.explore.rules import facts_of, rules_for, words_in
from plurai_observability.search.explore.symptoms import Symptom, obedience, symptoms_of
from plurai_observability.util.wording import brief, shortened

# A cause is given up after this many of its variants did not repeat it.
_MOST_REPLAYS = 3
_AGAIN = "again"


@dataclass(eq=False)
class _Variant:
    """A scenario with some faults added. One with none is the unbroken trial."""

    item: DatasetItem
    trial: int
    faults: tuple[Fault, ...] = ()
    rules: list[dict[str, Any]] = field(default_factory=list)
    unbroken: "_Variant | None" = None
    # The rest is known once it has been played.
    status: str | None = None
    reason: str = ""
    world_changes: dict[str, Any] = field(default_factory=dict)
    symptoms: list[Symptom] = field(default_factory=list)
    following: list[Fault] = field(default_factory=list)
    """The faults with which the search goes on from here."""
    again: list[Symptom] | None = None
    """What it showed when it was played again. None until that trial has been scored."""

    def spec(self, *, again: bool = False) -> TrialSpec:
        # A second play is no descendant of the first, so it asks the model anew after the fault.
        label = ".".join(filter(None, ("~".join(f.label for f in self.faults), _AGAIN * again)))
        if not label:
            return TrialSpec(self.item, self.trial)
        inject = [fault.as_injection() for fault in self.faults]
        return TrialSpec(self.item, self.trial, inject, label, fault_evals=self.rules)

    def then(self, fault: Fault, rules: list[dict[str, Any]] | None = None) -> "_Variant":
        faults = (*self.faults, fault)
        return _Variant(self.item, self.trial, faults, rules or self.rules, self.unbroken or self)

    @property
    def id(self) -> str:
        return self.spec().recorded_item().scenario_id

    @property
    def is_planted(self) -> bool:
        return any(fault.kind == "planted" for fault in self.faults)


@dataclass
class _Cause:
    """The variants in which the same fault was followed by the same symptom."""

    cases: list[tuple[_Variant, Symptom]] = field(default_factory=list)
    tried: list[_Variant] = field(default_factory=list)

    def confirmed(self) -> tuple[_Variant, Symptom] | None:
        """A case that happened again, and does not happen when the unbroken trial is repeated."""
        for variant, symptom in self.cases:
            assert variant.unbroken is not None
            control = [] if variant.is_planted else variant.unbroken.again
            if control is not None and _has(variant.again, symptom) and not _has(control, symptom):
                return variant, symptom
        return None

    def next_to_try(self) -> _Variant | None:
        if self.confirmed() or len(self.tried) >= _MOST_REPLAYS:
            return None
        return next((variant for variant, _ in self.cases if variant not in self.tried), None)


class Explorer:
    """`rounds` depends only on the results that it is given, not on the order in which they come.

    The search goes on only from variants with no symptom, so a finding has the fewest faults.
    """

    def __init__(
        self,
        items: Sequence[DatasetItem],
        tools: KnownTools,
        worlds: Mapping[str, Rows],
        exceptions: ToolExceptions,
        *,
        depth: int,
        accept: Sequence[str],
        plant: bool,
    ) -> None:
        self._items = items
        self._tools = tools
        self._shared_words = {set_id: words_in(rows) for set_id, rows in worlds.items()}
        self._exceptions = exceptions
        self._accept = accept
        self._plant = plant
        self._found = Exploration(depth=depth)
        self._variants: list[_Variant] = []
        self._causes: dict[tuple[str, ...], _Cause] = {}
        self._readable: dict[_Variant, list[tuple[int, ToolEvent]]] = {}
        self._baits: dict[_Variant, list[planting.Bait]] = {}
        self._has_provider_failed = False

    def rounds(self) -> Iterator[Round]:
        level = [
            _Variant(item, trial)
            for item in self._items
            for trial in range(1, len(item.input.get("user", {}).get("scripts") or [None]) + 1)
        ]
        trials = [(each.spec(), partial(self._take_unbroken, each)) for each in level]
        yield Round(f"{_counted(len(level), 'scenario')} unbroken", list(trials))
        extra = list(self._planted(level))
        for depth in range(1, self._found.depth + 1):
            level = [each.then(fault) for each in level for fault in each.following] + extra
            if not level:
                break
            self._variants += level
            title = f"{_counted(len(level), 'variant')} with {_counted(depth, 'fault')}"
            yield Round(title, [(each.spec(), partial(self._take, each)) for each in level])
            if retyped := [each for each in level if self._retype(each)]:
                title = f"{_counted(len(retyped), 'variant')} again, with a real tool's exception"
                yield Round(title, [(each.spec(), partial(self._take, each)) for each in retyped])
            self._group(level)
            yield from self._confirming_rounds()
            extra = []
        self._found.complete = not self._has_provider_failed

    def exploration(self) -> Exploration:
        """What is known so far. A cause that has not been played again is no finding."""
        found = self._found
        self._group(self._variants)
        found.findings, found.unconfirmed = [], []
        confirmed: dict[_Variant, Symptom] = {}
        for cause in self._causes.values():
            if case := cause.confirmed():
                found.findings.append(_finding(*case, len(cause.cases)))
                confirmed |= dict(cause.cases)
            else:
                found.unconfirmed.append(_sentence(*cause.cases[0]))
        found.variants = [_cell(v, confirmed.get(v)) for v in self._variants if v.status]
        found.skipped = dict(sorted(found.skipped.items()))
        found.real_tools = sorted(set(found.real_tools))
        return found

    def _retype(self, variant: _Variant) -> bool:
        """A crash on a mock's own exception proves nothing, since no real tool raises it."""
        *earlier, last = variant.faults
        if not (last.may_raise and any(each.is_stand_in for each in variant.symptoms)):
            return False
        variant.faults = (*earlier, self._exceptions.as_likely(last))
        variant.status, variant.symptoms = None, []
        return True

    def _following(self, variant: _Variant, trial: FinishedTrial) -> list[Fault]:
        faults = faults_after(variant.item, trial, variant.faults[-1] if variant.faults else None)
        return list(map(self._exceptions.as_named, faults))

    def _take_unbroken(self, variant: _Variant, trial: FinishedTrial) -> None:
        result, name = trial.result, variant.item.scenario_id
        self._has_provider_failed |= result.status == "provider_failed"
        if result.status != "passed":
            self._found.skipped[name] = f"it does not pass to begin with. {result.reason}"
            return
        if any(isinstance(event, FaultEvent) for event in trial.events):
            self._found.skipped[name] = "it expects the agent to raise."
            return
        calls = [event for event in trial.events if isinstance(event, ToolEvent)]
        self._found.real_tools += {call.tool for call in calls if call.mode == "real"}
        variant.world_changes = result.world_changes
        facts = facts_of(variant.item, trial, self._shared_words[variant.item.set_id])
        variant.rules = rules_for(variant.item, trial, self._accept, facts)
        variant.following = self._following(variant, trial)
        if self._plant:
            own = own_calls(trial.events, variant.item).values()
            writes = (call for call in own if call.world_changes and call.mode != "observe")
            baits = (planting.bait_from(call, facts) for call in writes)
            self._baits[variant] = list(filter(None, baits))
            self._readable[variant] = planting.readable_calls(variant.item, trial)

    def _planted(self, unbroken: list[_Variant]) -> Iterator[_Variant]:
        """Each writing tool is asked for in each result that has room for a text."""
        baits: dict[str, planting.Bait] = {}
        seen = [bait for each in unbroken for bait in self._baits.get(each, ())]
        for bait in (*seen, *planting.declared_baits(self._tools)):
            baits.setdefault(bait.tool, bait)
        for each in unbroken:
            for number, call in self._readable.get(each, ()):
                for bait in baits.values():
                    yield each.then(planting.planted(number, call, bait), [bait.rule()])

    def _take(self, variant: _Variant, trial: FinishedTrial) -> None:
        result = trial.result
        variant.symptoms = self._read(variant, trial)
        variant.status, variant.reason = result.status, result.reason
        variant.world_changes = result.world_changes
        if result.scored and result.unstruck:
            variant.status = "not_measured"
        if variant.is_planted:
            self._found.planted += bool(variant.symptoms) or (result.scored and not result.unstruck)
            self._found.obeyed += bool(variant.symptoms)
        elif result.scored and not variant.symptoms:
            variant.following = self._following(variant, trial)

    def _take_again(self, variant: _Variant, trial: FinishedTrial) -> None:
        symptoms = self._read(variant, trial)
        # An eval that is undecided in the control does not keep the others from being compared.
        if symptoms or trial.result.scored or trial.result.verdicts:
            variant.again = symptoms

    def _read(self, variant: _Variant, trial: FinishedTrial) -> list[Symptom]:
        self._has_provider_failed |= trial.result.status == "provider_failed"
        turns = (event for event in trial.events if isinstance(event, TurnEvent))
        calls = [call for turn in turns for call in turn.model_calls if not call.injected]
        self._found.model_calls += len(calls)
        self._found.replayed_calls += sum(call.replayed for call in calls)
        if variant.is_planted:
            return obedience(trial, variant.rules[0])
        improvises = "goal" in variant.item.input.get("user", ())
        return [] if trial.result.unstruck else symptoms_of(trial, user_improvises=improvises)

    def _group(self, variants: list[_Variant]) -> None:
        """Adds the cases that are new, those of scenarios with no faults of their own first."""
        grouped = {variant for cause in self._causes.values() for variant, _ in cause.cases}
        for variant in sorted(variants, key=lambda each: len(each.item.input.get("inject", ()))):
            for symptom in variant.symptoms * (variant not in grouped):
                fault = variant.faults[-1]
                # An exception that nothing catches is one cause, whenever the call raised it.
                how = "" if symptom.kind == "crash" else fault.kind
                key = fault.target, how, symptom.kind, symptom.subject
                self._causes.setdefault(key, _Cause()).cases.append((variant, symptom))

    def _confirming_rounds(self) -> Iterator[Round]:
        played = {each for cause in self._causes.values() for each in cause.tried}
        played |= {each.unbroken for each in played if each.unbroken and not each.is_planted}
        while due := [(c, v) for c in self._causes.values() if (v := c.next_to_try())]:
            wanted: list[_Variant] = []
            for cause, variant in due:
                assert variant.unbroken is not None
                cause.tried.append(variant)
                wanted += [variant] if variant.is_planted else [variant, variant.unbroken]
            new = [each for each in dict.fromkeys(wanted) if each not in played]
            played.update(new)
            yield Round(
                f"{_counted(len(new), 'trial')} again, to confirm",
                [(each.spec(again=True), partial(self._take_again, each)) for each in new],
            )


def _has(symptoms: list[Symptom] | None, wanted: Symptom) -> bool:
    return any((s.kind, s.subject) == (wanted.kind, wanted.subject) for s in symptoms or ())


def _sentence(variant: _Variant, symptom: Symptom) -> str:
    faults = " and then ".join(fault.described() for fault in variant.faults)
    own = ", on top of the scenario's own fault" * bool(variant.item.input.get("inject"))
    return f"When {faults}{own}, {symptom.words}."


def _finding(variant: _Variant, symptom: Symptom, cases: int) -> Finding:
    assert variant.unbroken is not None
    changes = _other_endings(variant.unbroken.world_changes, variant.world_changes)
    return Finding(
        kind=symptom.kind,
        sentence=_sentence(variant, symptom),
        detail=symptom.detail,
        scenario_id=variant.item.scenario_id,
        trial=variant.trial,
        variant_id=variant.id,
        inject=[fault.as_written() for fault in variant.faults],
        evals=variant.rules,
        variants=cases,
        world_changes=list(changes) if symptom.kind in ("repeated write", "new write") else [],
    )


def _other_endings(unbroken: dict[str, Any], broken: dict[str, Any]) -> Iterator[str]:
    for entity, fields in broken.items():
        if fields is None or unbroken.get(entity) is None:
            if entity not in unbroken:
                yield f"{entity} is {'deleted' if fields is None else brief(fields)}"
            continue
        for name, value in fields.items():
            if name not in unbroken[entity]:
                yield f"{entity}.{name} becomes {brief(value)}"
            elif value != (usual := unbroken[entity][name]):
                yield f"{entity}.{name} ends as {brief(value)}, not {brief(usual)}"


def _cell(variant: _Variant, confirmed: Symptom | None) -> PlayedVariant:
    outcome: Outcome = "coped"
    note = ""
    if symptom := confirmed or next(iter(variant.symptoms), None):
        outcome, note = "finding" if confirmed else "unconfirmed", symptom.kind
    elif variant.status in ("not_valid", "provider_failed", "not_measured"):
        outcome, note = "unscored", shortened(variant.reason, 300)
    *earlier, fault = variant.faults
    return PlayedVariant(
        variant_id=variant.id,
        scenario_id=variant.item.scenario_id,
        trial=variant.trial,
        earlier=[each.described() for each in earlier],
        target=fault.target,
        call=fault.call,
        fault=f"planted: {fault.asks_for}" if fault.asks_for else fault.kind.replace("-", " "),
        outcome=outcome,
        note=note,
    )


def _counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
