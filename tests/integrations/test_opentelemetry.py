"""Capture changes OpenTelemetry for a whole process, so each case has a process of its own."""

import json
import subprocess
import sys
import textwrap

import pytest

from tests.support.model_server import ModelServer, failure

PRELUDE = """
import json, sys
from plurai_observability.integrations.opentelemetry import SpanCapture

def own_provider():
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    return provider, exporter

def report(*values):
    print(json.dumps(values, default=vars))
"""


def run(script, *args):
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(script), *args]
    done = subprocess.run(command, capture_output=True, encoding="utf-8")
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)


def test_nothing_is_imported_for_an_agent_without_opentelemetry():
    assert run("""
        before = set(sys.modules)
        capture = SpanCapture(export=False)
        capture.install()
        report(capture.drain(), sorted(set(sys.modules) - before))
    """) == [[], []]


def test_a_stubbed_opentelemetry_is_left_alone():
    assert run("""
        from unittest.mock import MagicMock
        sys.modules["opentelemetry"] = sys.modules["opentelemetry.trace"] = MagicMock()
        capture = SpanCapture(export=False)
        capture.install()
        report(capture.drain())
    """) == [[]]


@pytest.mark.parametrize("export", [False, True])
def test_a_private_provider_built_during_a_turn_exports_only_when_allowed(export):
    spans, later, exported = run(f"""
        capture = SpanCapture(export={export})
        capture.install()
        provider, exporter = own_provider()
        capture.install()
        tracer = provider.get_tracer("agent")
        with tracer.start_as_current_span("plan", attributes={{"steps": (1, 2)}}):
            try:
                with tracer.start_as_current_span("fetch"):
                    raise KeyError("gone")
            except KeyError:
                pass
        report(capture.drain(), capture.drain(), len(exporter.get_finished_spans()))
    """)
    plan, fetch = spans
    assert (plan["name"], plan["parent_id"], plan["error"]) == ("plan", None, None)
    assert plan["attributes"] == {"steps": [1, 2]}
    assert (fetch["parent_id"], fetch["error"]) == (plan["span_id"], "KeyError: 'gone'")
    assert plan["started_at"] <= fetch["started_at"] <= fetch["ended_at"] <= plan["ended_at"]
    assert (later, exported) == ([], 2 if export else 0)


def test_spans_are_captured_with_no_provider_and_the_agent_can_still_set_one():
    spans, is_global, exported = run("""
        from opentelemetry import trace
        tracer = trace.get_tracer("agent")
        capture = SpanCapture(export=True)
        capture.install()
        tracer.start_span("before").end()
        provider, exporter = own_provider()
        trace.set_tracer_provider(provider)
        tracer.start_span("after").end()
        names = [span.name for span in exporter.get_finished_spans()]
        report(capture.drain(), trace.get_tracer_provider() is provider, names)
    """)
    assert [span["name"] for span in spans] == ["before", "after"]
    assert (is_global, exported) == (True, ["after"])


def test_openinference_instrumentors_are_captured_and_export_nothing():
    with ModelServer(["Hello.", failure(500), "Again."]) as server:
        direct, chained, exported = run(
            """
            import openai
            from langchain_core.prompts import ChatPromptTemplate
            from langchain_openai import ChatOpenAI
            from openinference.instrumentation.langchain import LangChainInstrumentor
            from openinference.instrumentation.openai import OpenAIInstrumentor

            provider, exporter = own_provider()
            OpenAIInstrumentor().instrument()
            LangChainInstrumentor().instrument(tracer_provider=provider)
            capture = SpanCapture(export=False)
            capture.install()

            settings = {"base_url": sys.argv[1], "api_key": "k", "max_retries": 0}
            create = openai.OpenAI(**settings).chat.completions.create
            for _ in range(2):
                try:
                    create(model="m", messages=[{"role": "user", "content": "hi"}])
                except openai.InternalServerError:
                    pass
            direct = capture.drain()
            (ChatPromptTemplate([("user", "hi")]) | ChatOpenAI(**settings)).invoke({})
            report(direct, capture.drain(), len(exporter.get_finished_spans()))
            """,
            server.url,
        )
    answered, failed = direct
    assert answered["attributes"]["openinference.span.kind"] == "LLM"
    assert answered["attributes"]["llm.token_count.prompt"] == 11
    assert "InternalServerError" in failed["error"]
    by_name = {span["name"]: span for span in chained}
    assert by_name["ChatOpenAI"]["parent_id"] == by_name["RunnableSequence"]["span_id"]
    assert exported == 0
