import pytest

from plurai_observability.records.events import ModelCall, TurnEvent
from tests.evals.scored import verdict_of


@pytest.mark.parametrize("limits", [{"model_calls": 1}, {"seconds": 3}])
@pytest.mark.parametrize("injected", [False, True])
def test_a_providers_failures_use_none_of_the_budget_unless_injected(limits, injected):
    failed = {"error": "HTTP 429", "error_owner": "provider", "injected": injected}
    calls = [ModelCall(started_at=at, ended_at=at + 1, **failed) for at in (101, 110)]
    calls.append(ModelCall(started_at=130, ended_at=132))
    turn = TurnEvent(index=1, reply="Done.", started_at=100, ended_at=132, model_calls=calls)
    assert verdict_of({"budget": limits}, turn).passed is not injected
