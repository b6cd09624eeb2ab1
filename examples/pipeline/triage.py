"""Sorts a support mail into a queue. It knows nothing of the bench."""

from langchain_core.output_parsers import JsonOutputParser
from langchain_core.prompts import ChatPromptTemplate

PROMPT = ChatPromptTemplate(
    [
        ("system", 'Answer in JSON: {{"queue": "billing" or "technical", "urgent": true/false}}.'),
        ("user", "{mail}"),
    ]
)


async def find_customer(address):
    raise ConnectionError("the customer database is not reachable from here")


async def file_ticket(queue, priority):
    raise ConnectionError("the ticket system is not reachable from here")


async def triage(model, sender, mail):
    label = await (PROMPT | model | JsonOutputParser()).ainvoke({"mail": mail})
    try:
        customer = await find_customer(sender)
    except Exception:
        # A mail must be filed even when nobody can say who sent it.
        customer = None
    is_premium = customer is not None and customer["plan"] == "premium"
    priority = "high" if label["urgent"] or is_premium else "normal"
    try:
        ticket = await file_ticket(label["queue"], priority)
    except Exception:
        # The ticket may exist all the same, so a second try could file the mail twice.
        ticket = None
    return {"queue": label["queue"], "priority": priority, "ticket": ticket}
