"""Records an application's own loop on the enabled platform, with no bench and no runner.

OTLP__ENABLED=true OTLP__ENDPOINT=http://localhost:4318 python record.py
"""

import time
import uuid
from decimal import Decimal

from plurai.observability import (
    NoOpSink,
    RollupMetric,
    ToolEvent,
    TrialResult,
    TrialStart,
    TurnEvent,
    create_observability_sink,
)

ORDERS = {"o1": {"status": "shipped", "total": Decimal("40.00")}}


def converse(sink, context, questions):
    """The application. Any value may be recorded: the sink cleans and redacts it."""
    answered = 0
    for turn, question in enumerate(questions, start=1):
        began = time.time()
        order_id = question.rstrip("?").split()[-1]
        order = ORDERS.get(order_id)
        lookup = ToolEvent(
            turn=turn,
            tool="get_order",
            args={"order_id": order_id},
            result=order or "no such order",
            status="ok" if order else "error",
            started_at=began,
            ended_at=time.time(),
        )
        sink.record(context, lookup)
        reply = f"It has {order['status']}." if order else "I cannot find that order."
        sink.record(
            context,
            TurnEvent(
                index=turn, user=question, reply=reply, started_at=began, ended_at=time.time()
            ),
        )
        answered += bool(order)
    return answered / len(questions)


def main():
    sink = create_observability_sink()
    if isinstance(sink, NoOpSink):
        print("No sink is enabled, so nothing is recorded. See docs/settings.md.")
    start = TrialStart(
        run_id=uuid.uuid4().hex, set_id="help-desk", scenario_id="orders", started_at=time.time()
    )
    try:
        context = sink.prepare_run(start)
        share = converse(sink, context, ["Where is order o1?", "And order o2?"])
        result = TrialResult(status="passed" if share == 1 else "failed", ended_at=time.time())
        sink.finish_run(context, result, [RollupMetric("orders_found", share)])
        for receipt in sink.flush(10):
            print(receipt.trace_id, receipt.outcome, receipt.url or receipt.reason)
    finally:
        # Tries again whatever the flush left, and logs what it still cannot deliver.
        sink.close()


if __name__ == "__main__":
    main()
