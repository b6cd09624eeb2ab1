"""Understands what `invoke_agent` returned."""

from plurai_observability.harness.turns.reader import Answer, AnswerReader

__all__ = ["Answer", "AnswerReader"]
