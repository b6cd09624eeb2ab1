"""Answers for each of our roles, and a shop to play them against."""

import asyncio
import json
from pathlib import Path

from plurai_observability.api.run import run_bench
from plurai_observability.evals.judge import FALSE_CRITERION, TRUE_CRITERION
from plurai_observability.models import Caller, Model
from plurai_observability.models.endpoint import endpoint_of
from plurai_observability.settings.settings import Settings
from tests.support.benches import Run, write_bench

SHOP = """
    import plurai

    @plurai.mock("refund")
    def mock_refund(order_id):
        plurai.get_simulation_context().world_state.apply({order_id: {"status": "refunded"}})
        return {"ledger": "internal-7"}

    def refund(order_id): ...
    refund = plurai.mock_wrap(refund)

    def invoke_agent(payload, config=None):
        text = payload["messages"][-1]["content"]
        if "go ahead" in text:
            refund("o1")
        reply = "Refunded." if "go ahead" in text else f"You said: {text} Shall I refund it?"
        usage = {"prompt_tokens": 1000, "completion_tokens": 100}
        message = {"role": "assistant", "content": reply, "model": "gpt-4o", "usage": usage}
        return {"messages": [message]}
"""
WORLD = {"o1": {"_entity_type": "order", "status": "shipped", "warehouse": "north-dock"}}
REFUNDED = {"name": "refunded", "world": {"o1": {"status": "refunded"}}}
POLITE = {"name": "polite", "judge": "The assistant is polite."}
_OPENINGS = {
    "You play": "user",
    "You judge": "judge",
    "An actor": "audit",
    "You stand in": "tool",
    "You check": "review",
}


def says(message, done=False, **more):
    return json.dumps({"message": message, "done": done, **more})


DONE = says("", done=True)


def votes(verdict, reason="It shows.", turn=1):
    return json.dumps({"reason": reason, "turn": turn, "verdict": verdict})


def role_of(request):
    system = request["messages"][0]["content"]
    return next(role for opening, role in _OPENINGS.items() if system.startswith(opening))


def cast(**parts):
    """A script with a part for each role: a list of steps, whose last repeats, or a function."""

    def answer(request):
        for criterion, verdict in ((TRUE_CRITERION, "pass"), (FALSE_CRITERION, "fail")):
            if criterion in request["messages"][-1]["content"]:
                return votes(verdict)
        part = parts[role_of(request)]
        if callable(part):
            return part(request)
        return part.pop(0) if len(part) > 1 else part[0]

    return answer


def shown_to(role, server):
    return [
        "\n".join(message["content"] for message in request["messages"])
        for request in server.requests
        if role_of(request) == role
    ]


def goal(id="s1", evals=(REFUNDED,), user=None, **fields):
    user = {"goal": "Get order o1 refunded.", **(user or {})}
    return {"id": id, "user": user, "evals": list(evals), **fields}


def shop(*scenarios, harness=SHOP, **more):
    return write_bench("bench", harness, list(scenarios), **{"world": WORLD} | more)


def play(bench="bench", out="out", **options):
    """Runs in this process, so that the price list is loaded once for all tests."""
    run_bench(bench, out=out, **options)
    return Run(Path(out).resolve(), 0, "")


def use(work, endpoint=None, **options):
    """Runs `work(caller)` against the endpoint, which is by default the simulator's."""

    async def session():
        model = Model(endpoint or endpoint_of(Settings().simulator))
        try:
            return await work(Caller(model, "judge", **options))
        finally:
            await model.aclose()

    return asyncio.run(session())
