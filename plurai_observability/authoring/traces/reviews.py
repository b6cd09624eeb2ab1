"""What reviewers said of a trace, and whether they approved of it.

A score has no fixed scale or direction, so only one that is plainly good counts as approval. A
scenario then demands nothing that a reviewer may have marked as wrong.
"""

import math
import re
from collections.abc import Iterable, Iterator
from typing import Any

from plurai_observability.authoring.traces.spans import Record, first, text
from plurai_observability.bridge.trace.reading import Review
from plurai_observability.records.span_attributes import as_list, as_map, look_up

_NAMES_A_FAULT = re.compile(
    r"halluc|toxic|harm(?!less)|bias|error|wrong|incorrect|inaccura|unhelpful|unsafe|fail|violat"
    r"|bad|down|dislike|flag|issue|problem|mistake|bug|frustrat|leak|negative|complain|escalat"
    r"|irrelevan|invalid|unresolved|unsolved|dissatisf|unsatisf"
)
# These turn a name round, as in `no_hallucination`, `error_free` and `not_helpful`.
_NEGATION = re.compile(r"\b(?:no|not|non|without|free)\b|\b(?:un|non)(?=bias|toxic|harm)")
# Beside a fault, these name the good end of the scale, as in `problem_solved` and `pass_fail`.
_GOOD_END = re.compile(r"\b(?:(?:re)?solved|resolution|fixed|handled|handling|pass|good|up|like)\b")
_NAMES_A_QUALITY = re.compile(r"pass|correct|accura|helpful|quality|success|solved|feedback|thumb")
_NAMES_A_RATING = re.compile(r"\b(?:(?:user)?ratings?|stars?|likert|csat)\b")
_GOOD_LABELS = frozenset(
    {"good", "great", "correct", "pass", "passed", "helpful", "positive", "approved", "ok"}
    | {"up", "thumbs_up", "👍", "like", "factual", "accurate"}
)
_BAD_LABELS = frozenset(
    {"bad", "poor", "incorrect", "wrong", "fail", "failed", "unhelpful", "negative", "rejected"}
    | {"down", "thumbs_down", "👎", "dislike", "hallucinated", "inaccurate"}
)
_ANSWERS = {"yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}
_REVIEW_LISTS = ("scores", "assessments", "annotations", "feedback")
_REVIEW_KEYS = (*_REVIEW_LISTS, "feedback_stats", "comments")
_GOOD_SHARE = 0.8
_GOOD_RATINGS = (4, 5)


def approves(review: Review) -> bool:
    label = _label(review)
    if label in _GOOD_LABELS or label in _BAD_LABELS:
        return label in _GOOD_LABELS
    score = _ANSWERS.get(label, review.score)
    if score is None or (label and label not in _ANSWERS):
        return False
    if _is_better_when_low(review.name):
        return score == 0
    lowest, highest = _GOOD_RATINGS if _is_rating(review) else (_GOOD_SHARE, 1)
    return lowest <= score <= highest


def worth_keeping(reviews: Iterable[Review]) -> list[Review]:
    """People's reviews, and a program's where it judged the trace to be wrong, each once."""
    kept: list[Review] = []
    for review in reviews:
        if review.score is not None and not math.isfinite(review.score):
            review.score = None
        if (review.score, review.label, review.comment) == (None, None, None) or review in kept:
            continue
        # Programs also post counts, costs and categories as scores, and those judge nothing.
        is_graded = _is_rating(review) or _NAMES_A_QUALITY.search(review.name.lower())
        judges = is_graded or _label(review) in _BAD_LABELS
        if review.by_human is not False or (judges and not approves(review)):
            kept.append(review)
    return kept


def reviews_on(record: Record) -> Iterator[Review]:
    """Those that an export keeps inside a trace or a span."""
    # LangSmith sums up a run's feedback by key.
    for name, stats in as_map(record.get("feedback_stats")).items():
        comment = "\n".join(str(each) for each in as_list(look_up(stats, "comments")) if each)
        for label in as_map(look_up(stats, "values")) or [None]:
            yield Review.of(name, look_up(stats, "avg"), label, comment=comment or None)
    # Braintrust's scores are a map, and Langfuse's a list.
    for name, score in as_map(record.get("scores")).items():
        is_scorer = look_up(record, "span_attributes.type") == "score"
        yield Review.of(name, score, by_human=False if is_scorer else None)
    for note in map(as_map, as_list(record.get("comments"))):
        yield Review("comment", comment=text(note, "text", "content") or None, by_human=True)
    for key in _REVIEW_LISTS:
        for entry in map(as_map, as_list(record.get(key))):
            if entry.get("valid") is not False and "expectation" not in entry:
                yield read_review(entry)


def without_reviews(record: Record) -> Record:
    return {key: value for key, value in record.items() if key not in _REVIEW_KEYS}


def is_review(record: Record) -> bool:
    """Langfuse's scores, LangSmith's feedback and Phoenix's annotations, exported on their own."""
    is_named = text(record, "name", "key", "annotation_name") and reviewed_id(record)
    marks = ("dataType", "data_type", "feedback_source", "annotator_kind")
    is_feedback = "key" in record and "run_id" in record
    return bool(is_named) and (is_feedback or any(mark in record for mark in marks))


def reviewed_id(review: Record) -> str:
    """The id of the trace, or else of the span, that a review is about."""
    return text(review, "traceId", "trace_id", "run_id", "span_id", "context.span_id")


def read_review(entry: Record) -> Review:
    # Phoenix keeps the values under `result`, and MLflow under `feedback`.
    fields = entry | as_map(look_up(entry, "result")) | as_map(entry.get("feedback"))
    values = (fields.get(key) for key in ("score", "value", "label", "stringValue", "string_value"))
    return Review.of(
        text(entry, "name", "key", "assessment_name", "annotation_name") or "review",
        *values,
        comment=text(fields, "comment", "explanation", "rationale") or None,
        by_human=_is_human(first(entry, "annotator_kind", "feedback_source", "source")),
    )


def _words(name: str) -> str:
    return " ".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)).lower()


def _is_rating(review: Review) -> bool:
    return _NAMES_A_RATING.search(_words(review.name)) is not None


def _is_better_when_low(name: str) -> bool:
    words = _words(name)
    is_fault = bool(_NAMES_A_FAULT.search(words)) and not _GOOD_END.search(words)
    return is_fault != bool(_NEGATION.search(words))


def _label(review: Review) -> str:
    return re.sub(r"[\s-]+", "_", (review.label or "").strip().lower())


def _is_human(source: Any) -> bool | None:
    """None for what came through an API, since a user's thumbs-down does."""
    name = str(look_up(source, "source_type", "type") or source).lower()
    if name in ("eval", "llm", "llm_judge", "code", "model", "auto_eval"):
        return False
    return True if name in ("human", "annotation", "app") else None
