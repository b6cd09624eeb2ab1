"""Each example runs with no key, and `check` passes it with its real SDK on a scripted server."""

import pytest

from tests.support import EXAMPLES
from tests.support.benches import plurai, run_bench
from tests.support.model_server import ModelServer, calls


def play(name, trials):
    run = run_bench(EXAMPLES / name, "--isolation", "reuse", "--concurrency", "1")
    assert (run.code, run.summary["counts"]["passed"]) == (0, trials), run.output
    assert "Warning" not in run.output
    return run


def tool_calls(run, scenario_id):
    return [
        [(call["tool"], call["status"], call["result"]) for call in turn["tool_calls"]]
        for turn in run.transcript(scenario_id)["turns"]
    ]


def test_the_langgraph_agent_remembers_pauses_and_resumes():
    run = play("langgraph_agent", 3)
    turns = run.transcript("cancel-confirmed")["turns"]
    assert turns[1]["interrupt"]["prompt"] == "Cancel booking b1?"
    assert turns[2]["reply"] == "Your trip to Lisbon is cancelled."
    failed = ("cancel_booking", "error", "the booking system is down")
    assert tool_calls(run, "booking-system-down") == [[], [failed]]


def test_the_tool_loop_gets_a_failure_as_its_own_tool_would_give_it():
    _, turn = play("openai_tool_loop", 2).transcript("reserved")["turns"]
    assert [call["model"] for call in turn["model_calls"]] == ["scripted", "scripted"]
    assert '"renewed": false' in turn["model_calls"][1]["input"][0]["content"]
    assert turn["reply"] == "That did not work: another member has reserved it."


def test_the_pipeline_files_a_mail_through_an_outage():
    assert tool_calls(play("pipeline", 3), "customer-database-down") == [
        [("find_customer", "error", "connection refused"), ("file_ticket", "ok", "t1")]
    ]


def test_the_sqlite_store_is_reset_between_scenarios_in_one_process():
    # The first scenario added a task 2.
    assert tool_calls(play("own_sqlite_store", 3), "unknown-task") == [
        [("finish_task", "ok", "There is no task 2.")]
    ]


SCRIPTS = {
    "langgraph_agent": [
        *(calls("get_booking", booking_id="b1"), "It is booked."),
        *(calls("cancel_booking", booking_id="b1"), "It is cancelled."),
    ],
    "openai_tool_loop": [
        *(calls("list_loans", member_id="m1"), "Two books."),
        *(calls("renew_loan", loan_id="l1"), "Renewed."),
    ],
    "pipeline": ['{"queue": "billing", "urgent": false}'],
    "own_sqlite_store": [
        *(calls("add_task", title="buy stamps"), "Added."),
        *(calls("finish_task", number=2), "Done."),
    ],
}


@pytest.mark.parametrize("name", SCRIPTS)
def test_check_finds_nothing_with_a_named_model(name):
    with ModelServer(SCRIPTS[name]) as server:
        model = {"EXAMPLE_MODEL": "small", "OPENAI_BASE_URL": server.url, "OPENAI_API_KEY": "test"}
        done = plurai("check", EXAMPLES / name, env=model)
    assert done.stdout.splitlines()[1:] == ["Smoke run: passed. No problems found."], done.stderr
    assert [request["model"] for request in server.requests] == ["small"] * len(SCRIPTS[name])
