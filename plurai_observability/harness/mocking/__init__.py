"""Registers mocks, and routes the calls of an agent's tools to them."""
