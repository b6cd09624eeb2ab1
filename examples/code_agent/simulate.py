"""The harness: mocks the SDK and the command that the agent's snippets call."""

import billing_agent
import billing_model

import plurai

world = plurai.world_state


@plurai.mock("get_charge")
def get_charge(charge_id):
    charge = world.get_entity(charge_id)
    if charge is None:
        raise plurai.MockToolError(f"no such charge: {charge_id}")
    return {name: charge[name] for name in ("id", "amount", "status")}


@plurai.mock("refund")
def refund(charge_id):
    if get_charge(charge_id)["status"] == "refunded":
        raise plurai.MockToolError("it was refunded already")
    world.apply({charge_id: {"status": "refunded"}})
    return {"charge": charge_id, "status": "succeeded"}


@plurai.mock("ledger")
def ledger(argv):
    match argv:
        case ["add", charge_id, amount] if amount.isdecimal():
            entry_id = f"e{len(world.query('entry')) + 1}"
            entry = {"_entity_type": "entry", "charge_id": charge_id, "amount": int(amount)}
            world.apply({entry_id: entry})
            return f"booked {entry_id}"
    raise plurai.MockToolError("usage: ledger add CHARGE_ID AMOUNT")


histories = {}


def invoke_agent(payload, config):
    history = histories.setdefault(config["configurable"]["thread_id"], [])
    history += payload["messages"]
    return billing_agent.take_turn(billing_model.complete, history, plurai.code_action_env())
