"""The harness. The bench's parent folder is importable, and holds the mocks."""

import shop_mocks  # noqa: F401
from desk import agent

import plurai

invoke_agent = plurai.adapt(agent)
