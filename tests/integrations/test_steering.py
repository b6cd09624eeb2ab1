"""Which tools that return `Command(goto=…)` are hand-offs, and so run with no line in the bench."""

import logging
import os

import pytest
from langgraph.types import Command

from plurai_observability.integrations.steering import only_steers

LOG = logging.getLogger("shop")
ORDERS = {}


def last_of(messages):
    return messages[-1]


def forget(order_id):
    del ORDERS[order_id]


def hand_off_to(agent):
    def hand_off(state):
        LOG.info("Over to %s.", agent)
        return Command(goto=agent, update={"messages": [last_of(state["messages"])]})

    return hand_off


def through_a_helper(order_id):
    forget(order_id)
    return Command(goto="end")


def through_a_module(path):
    os.remove(path)
    return Command(goto="end")


def through_a_late_import(path):
    import shutil

    shutil.rmtree(path)
    return Command(goto="end")


def through_the_runtime(runtime):
    runtime.context.bank.pay()
    return Command(goto="end")


def test_a_hand_off_may_log_and_use_helpers_that_act_on_nothing():
    assert only_steers(hand_off_to("billing"))
    assert not only_steers(last_of)


@pytest.mark.parametrize(
    "tool", [through_a_helper, through_a_module, through_a_late_import, through_the_runtime]
)
def test_a_tool_that_also_acts_is_no_hand_off(tool):
    assert not only_steers(tool)
