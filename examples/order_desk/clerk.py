"""A scripted Harness, which cannot tell the two desks apart."""

import json
import re

from plural import Harness, HarnessResult


class Clerk(Harness):
    def run(self, task, agent, environment):
        order_id = re.search(r"[A-Z]\d+", task.instructions)[0]
        order = environment.step("get_order", {"order_id": order_id})
        if order.startswith("Error:"):
            return HarnessResult(response=f"I cannot find order {order_id}.")
        if json.loads(order)["status"] == "shipped":
            return HarnessResult(response=f"Order {order_id} has shipped, so it is too late.")
        return HarnessResult(response=environment.step("cancel_order", {"order_id": order_id}))
