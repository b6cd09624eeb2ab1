"""A review is carried into the scenario, and no eval demands what it objects to."""

import pytest

from plurai_observability.authoring.traces.exports import Exports
from plurai_observability.authoring.traces.reviews import approves, worth_keeping
from plurai_observability.bridge.trace.reading import Review
from tests.authoring.traces.recordings import (
    FIRST_TURN,
    SECOND_TURN,
    convert,
    convert_files,
    model_row,
    save,
)

COMMENT = "It must ask before a refund."
TIME = "2026-03-01T09:00:00Z"
MESSAGES = {"messages": SECOND_TURN[:-1]}
RUN = {"id": "r", "run_type": "llm", "start_time": TIME, "inputs": MESSAGES, "outputs": "Done."}
TRACE = {"id": "t", "timestamp": TIME, "input": SECOND_TURN[:1], "output": SECOND_TURN}
SPAN = {"name": "llm", "context": {"trace_id": "t", "span_id": "s"}, "span_kind": "LLM"}
SPAN["attributes"] = {"input.value": MESSAGES}
SCORE = {"name": "correct", "value": 0, "comment": COMMENT, "dataType": "BOOLEAN", "traceId": "t"}
RESULT = {"score": 0, "explanation": COMMENT}
EXPORTS = {
    "langsmith's summary": [
        RUN | {"feedback_stats": {"correct": {"avg": 0, "comments": [COMMENT]}}}
    ],
    "langsmith's feedback": [
        RUN,
        {"key": "correct", "run_id": "r", "score": 0, "comment": COMMENT},
    ],
    "langfuse's trace": [TRACE | {"scores": [SCORE]}],
    "langfuse's scores": [TRACE, SCORE | {"id": "s", "timestamp": TIME}],
    "phoenix": [
        SPAN,
        {"name": "correct", "span_id": "s", "annotator_kind": "HUMAN", "result": RESULT},
    ],
}


@pytest.mark.parametrize("form", EXPORTS)
def test_a_comment_becomes_a_judges_question_in_place_of_the_recorded_calls(form):
    scenario = convert(EXPORTS[form])
    assert scenario["reviews"] == [{"name": "correct", "score": 0, "comment": COMMENT}]
    (check,) = scenario["evals"]
    assert check["judge"].endswith(COMMENT)
    assert scenario["mock_answers"][0]["tool"] == "refund"


@pytest.mark.parametrize(("score", "evals"), [(1, ["called refund", "replied"]), (0, ["replied"])])
def test_a_score_alone_decides_whether_the_calls_are_asked_for(score, evals):
    (scenario,), notes = convert_files(save([model_row(SECOND_TURN, scores={"quality": score})]))
    assert [each["name"] for each in scenario["evals"]] == evals
    assert (scenario["reviews"], len(notes)) == ([{"name": "quality", "score": score}], 1 - score)


def test_the_turn_that_was_marked_as_wrong_is_the_one_played():
    thread = {"metadata": {"thread_id": "one"}}
    rows = [
        model_row(FIRST_TURN, trace="t1", scores={"correct": 0}, **thread),
        model_row(FIRST_TURN + SECOND_TURN, trace="t2", at=9, **thread),
    ]
    assert convert(rows)["user"] == {"script": ["Where is o1?"]}
    last = convert(rows, turn=2)
    assert ("reviews" in last, last["evals"][0]["name"]) == (False, "called refund")


@pytest.mark.parametrize(
    ("name", "value", "approved"),
    [
        ("correct", True, True),
        ("correct", 0.5, False),
        ("thumbs", -1, False),
        ("stars", 1, False),
        ("starts_politely", 1, True),
        ("user rating", 5, True),
        ("hallucination", 1, False),
        ("hallucination", "no", True),
        ("harmless", 1, True),
        ("problem_solved", 0, False),
        ("issueResolved", True, True),
        ("issue_not_resolved", 1, False),
        ("no_hallucination", 0, False),
        ("error-free", 1, True),
        ("unbiased", 0, False),
        ("thumbs_up_down", 0, False),
        ("pass/fail", 0, False),
        ("not_helpful", 1, False),
        ("negative_feedback", 1, False),
        ("verdict", "Thumbs Up", True),
        ("verdict", "needs work", False),
        ("marks", 7, False),
        ("comment", None, False),
    ],
)
def test_only_what_is_plainly_good_is_approval(name, value, approved):
    assert approves(Review.of(name, value)) is approved


def test_a_programs_scores_count_only_where_they_find_fault():
    scores = [("passed", 0), ("passed", 0), ("correct", 1), ("cost", 0), ("topic", "tax")]
    kept = worth_keeping(Review.of(*score, by_human=False) for score in scores)
    assert kept == [Review("passed", 0, by_human=False)]


def test_a_late_score_in_an_export_goes_to_the_trace_that_it_names():
    recorded_id = "ab" * 16
    scored = RUN | {"extra": {"metadata": {"transcript_trace_id": recorded_id}}}
    carrier = {"id": "s", "run_type": "chain", "name": "score", "tags": [f"score-of:{recorded_id}"]}
    exports = Exports()
    exports.add([carrier | {"feedback_stats": {"thumbs": {"avg": 0}}}, scored], "export")
    (trace,) = exports.traces()
    assert (trace.id, [review.name for review in trace.reviews]) == ("r", ["thumbs"])
