"""Spans that frameworks mark as tools, though no tool runs."""

import pytest

from plurai_observability.records.otel import read_content

TOOL = {"gen_ai.operation.name": "execute_tool"}


@pytest.mark.parametrize(
    ("name", "attributes", "kind"),
    [
        ("execute_tool refund", TOOL | {"gen_ai.tool.name": "refund"}, "tool"),
        ("execute_tool (merged)", TOOL | {"gen_ai.tool.name": "(merged tools)"}, "step"),
        ("handoff to billing", {"openinference.span.kind": "TOOL"}, "step"),
    ],
)
def test_only_a_span_in_which_a_tool_ran_is_a_tool(name, attributes, kind):
    assert read_content(name, attributes).kind == kind
