"""`init --from` keeps a real tool's way of failing, so that a fault is no false crash."""

import textwrap
from importlib import import_module
from pathlib import Path
from uuid import uuid4

import pytest

from plurai_observability.authoring.starting import benches
from plurai_observability.authoring.starting.tool_errors import returns_its_errors
from plurai_observability.simulation.files.config import load_config
from plurai_observability.util.errors import UsageError

TRY = "try:\n    result = pay()\n"
AGENT = '''
from langchain_core.tools import tool
from langgraph.graph import MessagesState, StateGraph
from langgraph.prebuilt import ToolNode

@tool
def careful():
    """Pays."""
    try:
        return pay()
    except Exception as error:
        return f"Error: {error}"

@tool
def careless():
    """Pays."""
    return pay()

graph = StateGraph(MessagesState).add_node(ToolNode([careful, careless])).set_entry_point("tools")
'''


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (f"{TRY}except Exception as error:\n    return str(error)\nreturn result", True),
        (f"log()\n{TRY}except KeyError:\n    raise\nexcept:\n    log()\n    return None", True),
        (f"{TRY}except Exception as error:\n    raise ai.ModelRetry(str(error))", True),
        ("with db():\n    try:\n        pay()\n    except Exception:\n        return 'no'", True),
        (f"{TRY}except KeyError:\n    return 'no such order'", False),
        (f"{TRY}except Exception:\n    log()\n    raise", False),
        (f"{TRY}except Exception as error:\n    raise RuntimeError(error)", False),
        (f"{TRY}except Exception:\n    return 'no'\nreturn ship(result)", False),
        ("return pay()", False),
    ],
)
def test_only_a_body_that_answers_for_every_exception_counts(body, expected, monkeypatch):
    name = f"tool_{uuid4().hex}"
    Path(f"{name}.py").write_text(f"def tool():\n{textwrap.indent(body, '    ')}\n")
    monkeypatch.syspath_prepend(Path.cwd())
    assert returns_its_errors(import_module(name).tool) is expected


@pytest.mark.parametrize("function", [None, len, lambda: 1])
def test_a_tool_without_a_definition_raises(function):
    assert not returns_its_errors(function)


@pytest.mark.heavy
def test_the_config_says_which_tools_return_their_errors():
    Path("desk.py").write_text(AGENT)
    draft = benches.around("desk:graph", Path("bench"))
    benches.write(Path("bench"), draft)

    tools = load_config(Path("bench")).tools
    assert (tools["careful"].error_channel, tools["careless"].error_channel) == (
        "returns",
        "raises",
    )
    assert any(note.endswith("plurai.config.yaml: careful.") for note in draft.notes)


def test_an_agent_that_lacks_its_key_is_told_that_any_will_do():
    Path("desk.py").write_text("import os\nos.environ['ACME_API_KEY']\n")
    with pytest.raises(UsageError, match=r"ACME_API_KEY'\nSet the key .* any value will do"):
        benches.around("desk:agent", Path("bench"))
