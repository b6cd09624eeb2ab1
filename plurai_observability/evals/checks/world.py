"""`world`, `world_changes` and `rows`: checks of the final world."""

import copy
from collections.abc import Iterator, Mapping
from typing import Any

from plurai_observability.evals.checks.failure import (
    Failure,
    count_fits,
    described,
    failure_of,
    joined,
    wanted_count,
)
from plurai_observability.evals.checks.unmatchable import (
    AllFields,
    example_of_type,
    field_flaws,
    misspelt,
    require_matchable,
    why_not_comparable,
)
from plurai_observability.evals.evidence import Evidence
from plurai_observability.evals.spec import Eval
from plurai_observability.evals.verdict import Undecided
from plurai_observability.mocks.world import TYPE, Row
from plurai_observability.util.matchers import (
    MISSING,
    Difference,
    difference,
    differences,
    dotted,
    field_differences,
    folded,
    has_fields,
    is_matcher,
    matches,
    steps_to,
    value_at,
)
from plurai_observability.util.wording import brief

Findings = Iterator[Difference | Failure]


def world(spec: Eval, evidence: Evidence) -> Failure | None:
    found: list[Difference | Failure] = []
    for entity_id, expected in spec["world"].items():
        row = evidence.world.state.get_entity(entity_id)
        if row is None and (expected is None or is_matcher(expected)):
            _require_no_slip(entity_id, evidence)
        if expected is None:
            if row is not None:
                found.append(_finding(entity_id, "no such entity", brief(row), MISSING, row))
            continue
        _require_matchable_row(entity_id, expected, evidence)
        if row is None and not is_matcher(expected):
            found.append(_finding(entity_id, brief(expected), "no such entity", expected, MISSING))
        else:
            found += field_differences(expected, row, entity_id)
    return failure_of(found)


def world_changes(spec: Eval, evidence: Evidence) -> Failure | None:
    expected, made = spec["world_changes"], evidence.world.changes
    return failure_of(
        finding
        for entity_id in {**expected, **made}
        for finding in _entity_findings(entity_id, expected.get(entity_id, {}), evidence)
    )


def rows(spec: Eval, evidence: Evidence) -> Failure | None:
    kind, where, times = spec["rows"], spec.get("where", {}), spec.get("times")
    final = evidence.world.state.query(kind)
    fitting = [row for row in final if has_fields(where, row)]
    examples = fitting or [*final, *evidence.world.start.query(kind)]
    require_matchable(where, [*examples, *_declared(kind, evidence)], kind)
    if not examples and kind not in evidence.entity_types:
        kinds = {str(row.get(TYPE)) for row in evidence.world.state.entities.values()}
        if meant := misspelt(kind, kinds):
            raise Undecided(f"The world has no type {kind!r}. Did you mean {meant!r}?")
    if count_fits(len(fitting), times):
        written = (evidence.world.state.get_entity(each) for each in evidence.world.changes)
        for row in written if times is not None else ():
            if row and row.get(TYPE) == kind and (flaw := why_not_comparable(where, row, kind)):
                raise Undecided(f"The row {row['id']} cannot be compared. {flaw}")
        return None
    wanted = f"{wanted_count(times, 'row')} of {kind}" + (f" with {brief(where)}" if where else "")
    if fitting or not final:
        names = joined([str(row["id"]) for row in fitting])
        comment = f"expected {wanted}, got {f'{len(fitting)}: {names}' if fitting else 'none'}"
        return Failure(
            comment, [difference("times", {"$gte": 1} if times is None else times, len(fitting))]
        )
    nearest = min((list(field_differences(where, row, str(row["id"]))) for row in final), key=len)
    misfit = joined([described(each) for each in nearest])
    return Failure(f"expected {wanted}, got none; the nearest has {misfit}", nearest)


def read_by_world(spec: Eval, evidence: Evidence) -> Any:
    changes = evidence.world_changes
    wanted = spec["world"].items()
    return list(changes), [fields_read(changes.get(key), fields) for key, fields in wanted]


def read_by_rows(spec: Eval, evidence: Evidence) -> Any:
    where = {TYPE: None} | spec.get("where", {})
    return [fields_read(fields, where) for fields in evidence.world_changes.values()]


def fields_read(actual: Mapping[str, Any] | None, wanted: Mapping[str, Any] | None) -> Any:
    """What comparing these fields reads. Names count, since a redacted name could be any."""
    if not (actual and wanted):
        return None
    if is_matcher(wanted):
        return actual
    return list(actual), [
        actual.get(name, actual.get(dotted(name).split(".")[0])) for name in wanted
    ]


def _entity_findings(entity_id: str, wanted: Row | None, evidence: Evidence) -> Findings:
    before = evidence.world.start.get_entity(entity_id)
    after = evidence.world.state.get_entity(entity_id)
    made = evidence.world.changes.get(entity_id, {})
    if wanted is None:
        if before is None:
            raise Undecided(f"This check could never match. There is no {entity_id} to delete.")
        if after is not None:
            got = brief(made) if made else "no change"
            yield _finding(entity_id, "a deletion", got, MISSING, after)
        return
    _require_matchable_row(entity_id, wanted, evidence)
    change = brief(wanted) if wanted else "no change"
    if made is None:
        yield _finding(entity_id, change, "a deletion", wanted or before, MISSING)
    elif after is None:
        if wanted:
            yield _finding(entity_id, change, "no such entity", wanted, MISSING)
    elif before is None and not wanted:
        yield _finding(entity_id, change, brief(made), MISSING, made)
    elif is_matcher(wanted):
        yield from field_differences(wanted, made, entity_id)
    else:
        # A new entity's type need not be spelt out.
        allowed = {TYPE} if before is None else set()
        others = {name: value for name, value in made.items() if name not in allowed}
        yield from _field_findings(entity_id, wanted, others, before or {}, after)


def _field_findings(entity_id: str, wanted: Row, made: Row, before: Row, after: Row) -> Findings:
    unexplained = copy.deepcopy(made)
    for name, value in wanted.items():
        path, old, new = f"{entity_id}.{name}", value_at(before, name), value_at(after, name)
        is_changed = not matches(_or_null(old), _or_null(new)) or (
            not before and new is not MISSING
        )
        if before and not _holds_matcher(value) and matches(value, _or_null(old)):
            raise Undecided(
                f"This check could never match. {path} has that value from the start, so it is "
                "no change. Leave it out, or check it with world."
            )
        if is_changed or (value is None and not before):
            yield from differences(value, _or_null(new), path)
        elif isinstance(old, dict | list) and (parts := list(differences(value, old, path))):
            # Two long values that begin alike would look the same once they are shortened.
            yield from (Failure(f"{described(part)} (no change)", [part]) for part in parts)
        else:
            still = "" if old is MISSING else f" (still {brief(old)})"
            yield _finding(path, f"a change to {brief(value)}", f"no change{still}", value, old)
        _undo(unexplained, name, before)
    for name, value in unexplained.items():
        if name not in before and value != made[name] and _is_hollow(value):
            continue
        for found in differences(before.get(name, MISSING), value, f"{entity_id}.{name}"):
            got = brief(found["actual"]) if "actual" in found else "its removal"
            yield Failure(f"{found['path']}: expected no change, got {got}", [found])


def _undo(changes: Row, name: str, before: Row) -> None:
    """Takes an expected change out, so that only the others are left."""
    if name in changes:
        del changes[name]
        return
    if not (steps := steps_to(changes, name) or steps_to(before, name)):
        return
    holder, old = _follow(changes, steps[:-1]), value_at(before, name)
    is_there = _follow(changes, steps) is not MISSING
    if old is MISSING and is_there:
        del holder[steps[-1]]
    elif is_there or (len(steps) > 1 and isinstance(holder, dict)):
        holder[steps[-1]] = old


def _follow(value: Any, steps: list[Any]) -> Any:
    try:
        for step in steps:
            value = value[step]
    except (LookupError, TypeError):
        return MISSING
    return value


def _is_hollow(value: Any) -> bool:
    """Whether it holds no value at any depth, as a new map does once its one field is undone."""
    if isinstance(value, dict | list):
        return all(map(_is_hollow, value.values() if isinstance(value, dict) else value))
    return False


def _holds_matcher(value: Any) -> bool:
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return is_matcher(value) or any(map(_holds_matcher, inner))


def _or_null(value: Any) -> Any:
    return None if value is MISSING else value


def _require_matchable_row(entity_id: str, expected: Row, evidence: Evidence) -> None:
    if not expected:
        return
    worlds = (evidence.world.start, evidence.world.state)
    own = [row for each in worlds if (row := each.get_entity(entity_id))]
    kind = own[0].get(TYPE) if own else expected.get(TYPE)
    if not isinstance(kind, str):
        return
    examples = [*own, *_declared(kind, evidence)]
    if any(field_flaws(expected, examples, entity_id)):
        # Other rows of the type may show that it can have such a field after all.
        examples += [row for each in worlds for row in each.query(kind)]
        require_matchable(expected, examples, entity_id)


def _require_no_slip(entity_id: str, evidence: Evidence) -> None:
    """An id that never existed is absent whatever the agent does. One character makes another."""
    if evidence.world.start.get_entity(entity_id) is not None:
        return
    typed = folded(entity_id).strip(" #")
    for known in (*evidence.world.start.entities, *evidence.world.changes):
        if known != entity_id and folded(known).strip(" #") == typed:
            raise Undecided(f"The world never had an entity {entity_id!r}. Did you mean {known!r}?")


def _declared(kind: str, evidence: Evidence) -> list[AllFields]:
    declared = evidence.entity_types.get(kind)
    if not (declared and declared.fields):
        return []
    fields = {name: example_of_type(written) for name, written in declared.fields.items()}
    return [AllFields({"id": None, TYPE: ""} | fields)]


def _finding(path: str, wanted: str, got: str, expected: Any, actual: Any) -> Failure:
    return Failure(f"{path}: expected {wanted}, got {got}", [difference(path, expected, actual)])
