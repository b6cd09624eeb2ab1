"""Records a trial through each vendor's own tracing API.

It makes the spans that our sinks send, with a little less in them: no world changes, and no
conversation on the root. Only OTLP gets the scores, since there they are part of the root span.
"""

import json
import os
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from plurai_observability.records.events import ToolEvent, TurnEvent
from plurai_observability.records.metrics import RollupMetric, rollup
from plurai_observability.records.trials import FinishedTrial

KEY = "benchmark-key-0123456789"


class Node(NamedTuple):
    kind: str
    name: str
    input: Any
    output: Any
    metadata: dict[str, Any]
    children: Sequence["Node"] = ()
    scores: Sequence[RollupMetric] = ()


Tracing = tuple[Callable[[Node], None], Callable[[], object]]
"""What records a tree, and what flushes."""


def as_tree(trial: FinishedTrial) -> Node:
    start, thread = trial.start, {"thread_id": trial.start.thread_id}
    tools = [event for event in trial.events if isinstance(event, ToolEvent)]

    def turn(event: TurnEvent) -> Node:
        calls = [Node("model", "chat", c.input, [c.output], thread) for c in event.model_calls]
        calls += [
            Node("tool", c.tool, c.args, c.result, thread | {"status": c.status, "mode": c.mode})
            for c in tools
            if c.turn == event.index
        ]
        return Node("turn", f"turn {event.index}", event.user, event.reply, thread, calls)

    turns = [turn(event) for event in trial.events if isinstance(event, TurnEvent)]
    facts = thread | {"run_id": start.run_id, "trial": start.trial, "status": trial.result.status}
    scores = rollup(trial.events, trial.result)
    return Node("trial", start.scenario_id, turns[0].input, turns[-1].output, facts, turns, scores)


def size(node: Node) -> int:
    return 1 + sum(map(size, node.children))


def langsmith(url: str) -> Tracing:
    os.environ["LANGSMITH_TRACING"] = "true"
    from langsmith import Client, trace

    client = Client(api_url=url, api_key=KEY)
    types: dict[str, Any] = {"model": "llm", "tool": "tool"}

    def record(node: Node) -> None:
        kind, inputs = types.get(node.kind, "chain"), {"input": node.input}
        with trace(node.name, kind, inputs=inputs, metadata=node.metadata, client=client) as run:
            for child in node.children:
                record(child)
            run.end(outputs={"output": node.output})

    return record, client.flush


def langfuse(url: str) -> Tracing:
    from langfuse import Langfuse

    client = Langfuse(public_key=f"pk-{KEY}", secret_key=KEY, base_url=url)
    types: dict[str, Any] = {"model": "generation", "tool": "tool", "turn": "agent"}

    def record(node: Node) -> None:
        with client.start_as_current_observation(
            name=node.name,
            as_type=types.get(node.kind, "chain"),
            input=node.input,
            output=node.output,
            metadata=node.metadata,
        ):
            for child in node.children:
                record(child)

    return record, client.flush


def arize(url: str) -> Tracing:
    from openinference.instrumentation import get_llm_attributes
    from phoenix.otel import register

    provider: Any = register(
        endpoint=f"{url}/v1/traces", protocol="http/protobuf", batch=True, verbose=False
    )
    tracer = provider.get_tracer(__name__)
    kinds = {"model": "llm", "tool": "tool", "turn": "agent"}

    def record(node: Node) -> None:
        kind = kinds.get(node.kind, "chain")
        with tracer.start_as_current_span(node.name, openinference_span_kind=kind) as span:
            span.set_input(node.input)
            span.set_output(node.output)
            session = node.metadata["thread_id"]
            span.set_attributes({"session.id": session, "metadata": json.dumps(node.metadata)})
            if node.kind == "model":
                span.set_attributes(
                    get_llm_attributes(input_messages=node.input, output_messages=node.output)
                )
            for child in node.children:
                record(child)

    return record, provider.force_flush


def braintrust(url: str) -> Tracing:
    import braintrust

    logger = braintrust.init_logger(project="plurai", app_url=url, api_key=KEY)
    types: dict[str, Any] = {"model": "llm", "tool": "tool"}

    def record(node: Node) -> None:
        with braintrust.start_span(
            name=node.name,
            type=types.get(node.kind, "task"),
            input=node.input,
            output=node.output,
            metadata=node.metadata,
        ):
            for child in node.children:
                record(child)

    return record, logger.flush


def otlp(url: str) -> Tracing:
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(f"{url}/v1/traces")))
    tracer = provider.get_tracer(__name__)

    def record(node: Node) -> None:
        attributes = node.metadata | {
            "gen_ai.operation.name": node.kind,
            "gen_ai.conversation.id": node.metadata["thread_id"],
            "gen_ai.input.messages": json.dumps(node.input),
            "gen_ai.output.messages": json.dumps(node.output),
            "plurai.kind": node.kind,
        }
        attributes["session.id"] = attributes.pop("thread_id")
        if node.kind == "tool":
            attributes["gen_ai.tool.name"] = node.name
        with tracer.start_as_current_span(node.name, attributes=attributes) as span:
            for score in node.scores:
                evaluation = {
                    "gen_ai.evaluation.name": score.key,
                    "gen_ai.evaluation.score.value": score.score,
                }
                span.add_event("gen_ai.evaluation.result", evaluation)
            for child in node.children:
                record(child)

    return record, provider.force_flush


VENDORS = {vendor.__name__: vendor for vendor in (langsmith, langfuse, arize, braintrust, otlp)}
