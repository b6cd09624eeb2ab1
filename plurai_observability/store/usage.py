"""A run's tokens and cost, by role."""

from dataclasses import dataclass

from plurai_observability.store.reader import RunStore

_ROLES = ("agent", "simulator", "judge", "tool")
# The GLOB and the instr spare SQLite from parsing the many rows that hold no such call.
_QUERY = """
WITH calls(call) AS (
    SELECT c.value FROM events e JOIN trials t ON t.id = e.trial_id,
                        json_each(e.event, '$.model_calls') c
    WHERE t.finished IS NOT NULL AND e.event GLOB '*put_tokens":[0-9]*'
      AND coalesce(json_extract(c.value, '$.input_tokens'),
                   json_extract(c.value, '$.output_tokens')) IS NOT NULL
    UNION ALL
    SELECT c.value FROM trials t, json_each(t.result, '$.support_calls') c
    WHERE instr(t.result, '"support_calls":[{')
)
SELECT json_extract(call, '$.role'), count(*),
       total(json_extract(call, '$.input_tokens')), total(json_extract(call, '$.output_tokens')),
       sum(cost), count(cost)
FROM (SELECT call, CASE WHEN json_extract(call, '$.replayed') THEN 0.0
                        ELSE json_extract(call, '$.cost') END AS cost FROM calls)
GROUP BY 1"""


@dataclass(kw_only=True)
class RoleUsage:
    calls: int
    input_tokens: int
    output_tokens: int
    cost: float | None
    """US dollars, of the calls with a known price. None when there is no such call."""
    unpriced_calls: int


def usage_by_role(store: RunStore) -> dict[str, RoleUsage]:
    """Covers every finished attempt, replaced ones too.

    A call of the agent's counts only if it reported tokens. A replayed call costs nothing.
    """
    found = {
        role: RoleUsage(
            calls=calls,
            input_tokens=int(read),
            output_tokens=int(written),
            cost=None if cost is None else round(cost, 9),
            unpriced_calls=calls - priced,
        )
        for role, calls, read, written, cost, priced in store.connection.execute(_QUERY)
    }
    return {role: found[role] for role in _ROLES if role in found}
