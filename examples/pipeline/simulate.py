"""The harness: mocks the two calls that leave the process, and runs the pipeline once."""

import triage
from triage_model import chat_model

import plurai

world = plurai.world_state


@plurai.mock("find_customer")
def find_customer(address):
    return next(iter(world.query("customer", address=address)), None)


@plurai.mock("file_ticket")
def file_ticket(queue, priority):
    number = f"t{len(world.query('ticket')) + 1}"
    world.apply({number: {"_entity_type": "ticket", "queue": queue, "priority": priority}})
    return number


plurai.apply_mocks(triage, {"find_customer": "mock", "file_ticket": "mock"})
model = chat_model()


async def invoke_pipeline(inputs):
    return await triage.triage(model, inputs["sender"], inputs["mail"])
