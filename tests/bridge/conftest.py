import sys
from pathlib import Path

import pytest

from plurai_observability.bridge import deadlines, delivery


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(deadlines, "FIRST_BACKOFF", 0.002)
    monkeypatch.setattr(delivery, "POLL_SECONDS", 0.02)


@pytest.fixture
def install_sink(monkeypatch):
    """Registers an entry point as an installed distribution does."""

    def install(name, target, source=None):
        site = Path("site").resolve()
        info = site / f"{name}-1.0.dist-info"
        info.mkdir(parents=True)
        (info / "METADATA").write_text(f"Name: {name}\nVersion: 1.0\n")
        (info / "entry_points.txt").write_text(f"[plurai_observability.sinks]\n{name} = {target}\n")
        modules.append(target.partition(":")[0])
        if source is not None:
            (site / f"{modules[-1]}.py").write_text(source)
        monkeypatch.syspath_prepend(site)

    modules = []
    yield install
    for module in modules:
        sys.modules.pop(module, None)
