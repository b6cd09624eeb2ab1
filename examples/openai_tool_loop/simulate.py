"""The harness: wraps the loop's tools, and keeps each thread's history."""

import library_agent
from library_model import connect

import plurai

world = plurai.world_state


@plurai.mock("list_loans")
def list_loans(member_id):
    loans = world.query("loan", member_id=member_id)
    return [{"id": loan["id"], "title": loan["title"]} for loan in loans]


@plurai.mock("renew_loan")
def renew_loan(loan_id):
    loan = world.get_entity(loan_id)
    if loan is None or loan["reserved"]:
        raise plurai.MockToolError("another member has reserved it" if loan else "no such loan")
    world.apply({loan_id: {"renewals": loan["renewals"] + 1}})
    return {"renewed": True}


def not_renewed(error):
    """The value with which the real renew_loan reports a failure."""
    return {"renewed": False, "reason": error.message}


# The loop looks its tools up in this dict, so this is where they are replaced.
tools = library_agent.TOOLS
tools["list_loans"] = plurai.mock_wrap(tools["list_loans"])
tools["renew_loan"] = plurai.mock_wrap(tools["renew_loan"], failure=not_renewed)

client, model = connect()
histories = {}


def invoke_agent(payload, config):
    history = histories.setdefault(config["configurable"]["thread_id"], [])
    history += payload["messages"]
    return {"messages": list(library_agent.take_turn(client, model, history))}
