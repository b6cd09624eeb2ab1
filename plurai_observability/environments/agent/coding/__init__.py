"""Harnesses that run a vendor's coding agent.

The program sees one loopback server, `gateway`, which offers the actions over MCP and stands in
for the provider. The runner forwards its model requests through `relay`, and so keeps the key, the
limits and the record. `base`, `gateway` and each vendor's module run inside a Runtime, and so need
no library.
"""
