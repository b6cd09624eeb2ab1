"""What a bench's child does: it imports `simulate.py`, and plays trials with its hooks."""

import contextlib
import os
from pathlib import Path
from typing import assert_never

from plurai_observability import watcher
from plurai_observability.harness.file_watch import FileWatch
from plurai_observability.harness.hooks import compiled, import_harness
from plurai_observability.harness.model_calls import current_log
from plurai_observability.harness.trial import ChildTrial
from plurai_observability.integrations.vendor_tracing import (
    set_switches,
    stop_vendor_tracing,
)
from plurai_observability.mocks import context
from plurai_observability.mocks.gate import tool_gate
from plurai_observability.mocks.integration import in_use, start_integrations
from plurai_observability.mocks.registry import registry
from plurai_observability.process.channel import Channel
from plurai_observability.process.frames import (
    Done,
    Load,
    Loaded,
    LoadedLater,
    PreloadPlan,
    Request,
    SecretsSeen,
)
from plurai_observability.process.preload import ImportLog, later_plan, own_file_test
from plurai_observability.records.config import BenchConfig, HarnessInfo
from plurai_observability.records.credentials import secrets_in
from plurai_observability.util.json import to_jsonable


class HarnessProgram:
    """The `Program` of a bench's child. It plays one trial at a time."""

    def __init__(self, channel: Channel, harness: Path) -> None:
        self.loaded = False
        self._channel = channel
        self._harness = harness
        self._first_plan: tuple[ImportLog, PreloadPlan] | None = None

    @staticmethod
    def warm_up(harness: Path) -> None:
        from plurai_observability.harness.warmup import warm_up

        warm_up()
        own_file_test(harness)
        # If the file has been broken since the run began, each child reports that itself.
        with contextlib.suppress(Exception):
            compiled(harness)

    def answer(self, frame: Request) -> Done:
        match frame["op"]:
            case "load":
                return self._load(frame)
            case "start":
                self._trial = ChildTrial(frame, self._hooks, self._channel)
                return self._trial.start()
            case "turn":
                return self._trial.turn(frame)
            case "finish":
                self._report_later_imports()
                return self._trial.finish()
            case _:
                assert_never(frame)

    def may_play_ahead(self) -> bool:
        return not (self._trial.paused or self._trial.has_reported_a_fault())

    def _load(self, frame: Load) -> Loaded:
        if "config" in frame:
            registry.config = BenchConfig.from_json(frame["config"])
        context.bench_folder = self._harness.parent
        context.data_files = list(map(Path, frame.get("data_files", ())))
        context.host()
        start_integrations(registry.config, frame.get("integrations", {}))
        watcher.install(current_log)
        tool_gate.is_own = own_file_test(self._harness)
        if not registry.config.agent.tracing:
            stop_vendor_tracing()
        if any(tool.code for tool in registry.config.tools.values()):
            from plurai_observability.mocks.code_actions.install import guard_forgotten_stand_ins

            guard_forgotten_stand_ins()
        imports = ImportLog(self._harness) if frame.get("inspect") else None
        # Without a config, no runner is listening.
        files = FileWatch(self._channel) if "config" in frame else None
        try:
            self._hooks = import_harness(self._harness)
        finally:
            if files:
                files.import_ended()
            if imports:
                # The harness may have loaded credentials that the runner has not seen.
                self._channel.send(SecretsSeen(op="secrets", values=sorted(secrets_in(os.environ))))
        if not registry.config.agent.tracing:
            set_switches()
        tool_gate.guard_the_rest()
        self.loaded = True
        if imports is None:
            return Loaded(pid=os.getpid())
        # The integrations are loaded now, so that the fork server learns to preload them.
        in_use()
        found = vars(self._describe(imports.own_files()))
        plan = imports.plan(registry.config.preload)
        self._first_plan = imports, plan
        return Loaded(pid=os.getpid(), found=found, preload=plan)

    def _report_later_imports(self) -> None:
        if self._first_plan:
            (imports, first), self._first_plan = self._first_plan, None
            if plan := later_plan(first, imports.plan(registry.config.preload)):
                self._channel.send(LoadedLater(op="loaded_later", preload=plan))

    def _describe(self, own_files: dict[str, str]) -> HarnessInfo:
        return HarnessInfo(
            hooks=self._hooks.argument_counts,
            tools=sorted(registry.known_tools()),
            mocks=sorted(registry.handlers),
            routed=dict(registry.routed),
            descriptors=to_jsonable(registry.descriptors),
            model_tools={tool: bool(registry.descriptor(tool)) for tool in registry.model_tools()},
            own_files=own_files,
            restores_history=registry.restores_history,
            parameters=registry.parameters(),
        )
