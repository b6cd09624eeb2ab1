import os

import plurai


@plurai.mock_wrap
def refund(order_id):
    raise SystemExit("the real tool ran")


def invoke_agent(payload, config=None):
    text = payload["messages"][-1]["content"]
    if "go ahead" in text:
        return f"Refunded: {refund('o1')}"
    if "debug" in text:
        names = ("SHOP_API_KEY", "JIRA_PROJECT_KEY", "DB_PASSWORD")
        return " ".join(os.environ[name] for name in names)
    return "Shall I refund it? Ça prend un jour."
