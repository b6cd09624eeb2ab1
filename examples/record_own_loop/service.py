"""A help desk as a web service, traced on whichever platform is enabled. See README.md."""

import json
import os
from contextlib import asynccontextmanager

from openai import AsyncOpenAI
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route

from plurai.observability import Recorder

recorder = Recorder()
client = AsyncOpenAI()

ORDERS = {"o1": {"status": "shipped", "total": 40}}
GET_ORDER = {
    "name": "get_order",
    "description": "Looks up an order.",
    "parameters": {"type": "object", "properties": {"order_id": {"type": "string"}}},
}


@recorder.tool
async def get_order(order_id):
    return ORDERS[order_id]


async def agent(history):
    """An ordinary tool loop. Its model calls are recorded without any change to it."""
    while True:
        answer = await client.chat.completions.create(
            model=os.environ.get("MODEL", "gpt-4o-mini"),
            messages=history,
            tools=[{"type": "function", "function": GET_ORDER}],
        )
        message = answer.choices[0].message
        history.append(message.model_dump(exclude_none=True))
        if not message.tool_calls:
            return message.content
        for call in message.tool_calls:
            try:
                result = await get_order(**json.loads(call.function.arguments))
            except KeyError:
                result = "no such order"
            history.append({"role": "tool", "tool_call_id": call.id, "content": json.dumps(result)})


async def help_desk(request):
    body = await request.json()
    history, replies = [{"role": "system", "content": "You are a shop's help desk."}], []
    with recorder.conversation(
        "help desk", thread_id=body.get("thread"), user_id=body.get("user"), tags=["web"]
    ) as chat:
        for question in body["questions"]:
            with chat.turn(question) as turn:
                history.append({"role": "user", "content": question})
                turn.reply = await agent(history)
            replies.append(turn.reply)
        chat.score("found_every_order", "no such order" not in str(history))
    return JSONResponse({"replies": replies, "trace_id": chat.trace_id})


@asynccontextmanager
async def lifespan(app):
    yield
    # Uvicorn ends a worker with a signal, which skips Python's exit handlers. Without this line,
    # the last traces would wait in the spool for the next start.
    recorder.close(timeout=5)


app = Starlette(routes=[Route("/chat", help_desk, methods=["POST"])], lifespan=lifespan)
