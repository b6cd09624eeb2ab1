"""`plurai doctor`."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import typer

from plurai_observability.bridge.protocol import Checkable, ObservabilitySink
from plurai_observability.bridge.sink.factory import create_observability_sink
from plurai_observability.cli.exits import Exit
from plurai_observability.cli.output import show
from plurai_observability.models.endpoint import Endpoint, endpoint_of
from plurai_observability.records.redaction import Redactor
from plurai_observability.reports.terminal import Line
from plurai_observability.reports.text import counted, one_line
from plurai_observability.settings.base import SettingsGroup
from plurai_observability.settings.settings import Settings
from plurai_observability.settings.variables import ENV_FILE, Variables
from plurai_observability.util.errors import UsageError
from plurai_observability.util.json import describe

_CHECK_SECONDS = 20.0
_WIDEST_ALIGNED_VALUE = 40


class _Findings:
    """Prints as it goes, since a check may take a while, and counts the problems."""

    def __init__(self, settings: Settings) -> None:
        self.problems = 0
        self._variables = settings.variables
        self._redactor = Redactor(settings.secrets())

    def heading(self, text: str) -> None:
        show([Line(text, "bold")])

    def note(self, text: str) -> None:
        show([Line(f"  {text}")])

    def ok(self, text: str) -> None:
        show([Line(f"  ok: {text}", "green")])

    def problem(self, text: str) -> None:
        self.problems += 1
        show([Line(f"  problem: {self._safe(text, 1000)}", "red")])

    def table(self, group: SettingsGroup) -> None:
        """Each setting of the group, with its value and where that came from."""
        rows = list(self._rows(group))
        names = max(len(name) for name, _, _ in rows)
        values = min(max(len(value) for _, value, _ in rows), _WIDEST_ALIGNED_VALUE)
        for name, value, origin in rows:
            self.note(f"{name:{names}}  {value:{values}}  {origin}")

    def _rows(self, group: SettingsGroup) -> Iterator[tuple[str, str, str]]:
        for field in type(group).model_fields:
            value = getattr(group, field)
            if value is None or value == "":
                shown = "(unset)"
            elif field in group.secret_fields():
                shown = "(hidden)"
            else:
                shown = str(value).lower() if isinstance(value, bool) else self._safe(str(value))
            yield group.variable(field), shown, _origin(group, field, self._variables)

    def _safe(self, text: str, width: int = 200) -> str:
        """A key may have been pasted into any setting, and a server may echo one."""
        return one_line(self._redactor.text(text), width)


def _origin(group: SettingsGroup, field: str, variables: Variables) -> str:
    own, source = group.variable(field), group.sources().get(field)
    origin = "default"
    if source:
        origin = f"from {source.origin}"
        if source.variable != own:
            origin = f"from {source.variable} in {source.origin}"
    name = source.variable if source else own
    in_file, in_environment = (layer.get(name) for layer in variables.layers)
    if in_file and in_environment not in (None, in_file):
        origin += "" if in_environment else "; it is empty in the environment"
        origin += f", overriding {ENV_FILE}"
    return origin


def _examine_names(settings: Settings, findings: _Findings) -> None:
    if warnings := settings.warnings():
        findings.heading("Settings that have no effect")
        for warning in warnings:
            findings.problem(warning)


def _examine_sink(settings: Settings, findings: _Findings) -> None:
    if not settings.enabled_sinks:
        _explain_no_sink(settings, findings)
        return
    for prefix, (variable, origin) in settings.enabled_sinks.items():
        name = settings.installed_sinks[prefix].name
        findings.heading(f"Sink: {name}, because {variable} is true in {origin}")
    sink = create_observability_sink(settings)
    try:
        if isinstance(config := getattr(sink, "config", None), SettingsGroup):
            findings.table(config)
        _check(sink, findings)
    finally:
        with suppress(Exception):
            sink.close(0)


def _explain_no_sink(settings: Settings, findings: _Findings) -> None:
    findings.heading("Sink: none, because no <SINK>__ENABLED variable is true")
    variables = settings.variables
    for prefix in settings.installed_sinks:
        switch = f"{prefix}__ENABLED"
        if switch in variables.values:
            findings.note(f"{switch} is false in {variables.origin(switch)}.")
        elif given := [name for name in variables.values if name.startswith(f"{prefix}__")]:
            findings.note(f"{one_line(given[0])} is set, but {switch} is not.")
    switches = ", ".join(f"{prefix}__ENABLED" for prefix in settings.installed_sinks)
    findings.note(f"Runs stay in their folders. To send them, set one of these to true: {switches}")


def _check(sink: ObservabilitySink[Any], findings: _Findings) -> None:
    if not isinstance(sink, Checkable):
        findings.note("not tested: this sink has no check method")
        return
    try:
        problem = sink.check(_CHECK_SECONDS)
    except Exception as error:
        problem = f"the sink raised {describe(error)}"
    if problem:
        findings.problem(problem)
    else:
        findings.ok("the endpoint accepts the credentials")


def _examine_models(settings: Settings, findings: _Findings) -> None:
    from plurai_observability.models import check_endpoint

    for role, group in (("Simulator", settings.simulator), ("Judge", settings.judge)):
        if group.model is None:
            findings.heading(f"{role}: none, as {group.variable('model')} is not set")
            continue
        findings.heading(f"{role}: {one_line(group.model)}")
        findings.table(group)
        if problem := check_endpoint(endpoint_of(group)):
            findings.problem(problem)
        else:
            findings.ok("the model answers")
            if group is settings.judge:
                _examine_judge(endpoint_of(group), findings)


def _examine_judge(endpoint: Endpoint, findings: _Findings) -> None:
    """The test that a run gives its judge."""
    from plurai_observability.evals.judge import why_unfit
    from plurai_observability.models import Caller, Model, ModelError

    async def test() -> str | None:
        model = Model(endpoint)
        try:
            return await why_unfit(Caller(model, "judge"))
        except ModelError as error:
            return str(error)
        finally:
            await model.aclose()

    if problem := asyncio.run(test()):
        findings.problem(f"{problem} A run leaves this judge's verdicts undecided.")
    else:
        findings.ok("it tells a true criterion from a false one")


# One for each part of the settings. A `UsageError` counts as a problem, and the rest still run.
_EXAMINATIONS: tuple[Callable[[Settings, _Findings], None], ...] = (
    _examine_names,
    _examine_sink,
    _examine_models,
)


def doctor() -> None:
    """Show the settings and their sources, and test the credentials."""
    settings = Settings()
    findings = _Findings(settings)
    for examine in _EXAMINATIONS:
        try:
            examine(settings, findings)
        except UsageError as error:
            for line in str(error).splitlines():
                findings.problem(line)
    if findings.problems:
        show([Line(f"{counted(findings.problems, 'problem')} found.", "bold red")])
        raise typer.Exit(Exit.REFUSED)
    show([Line("No problems found.", "bold green")])
