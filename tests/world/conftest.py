import pytest

import plurai
from plurai_observability.harness import connection
from plurai_observability.world import active
from plurai_observability.world.registry import Registry, registry

ORDERS = {
    "o1": {"_entity_type": "order", "status": "shipped", "total": 40},
    "o2": {"_entity_type": "order", "status": "open", "total": 15},
}


@pytest.fixture(autouse=True)
def unconfigured(monkeypatch):
    """This process as it is before any harness has run in it."""
    for name, value in vars(Registry()).items():
        monkeypatch.setattr(registry, name, value)
    monkeypatch.setattr(connection, "_hosted", None)
    monkeypatch.setattr(connection, "_client", None)
    monkeypatch.setattr(active, "in_process", None)
    token = active.in_context.set(None)
    yield
    active.in_context.reset(token)
    if connection._hosted:
        connection._hosted.stop()


@pytest.fixture
def session(unconfigured):
    plurai.configure(mode="local")
    plurai.start_session("s1", {"entities": ORDERS}, {"customer_id": "c1"})
    return active.session()
