import itertools
import random

import pytest

from plurai_observability.evals.given import problems_in_evals
from plurai_observability.util.matchers import differences, has_fields, matches


@pytest.mark.parametrize(
    ("expected", "fits", "misfits"),
    [
        ({"$gt": 10}, [11, 10.01], [10, 10.000000000000002, "40", None, True]),
        ({"$gte": 10, "$lt": 20}, [10, 9.999999999999998, 19], [20, 9]),
        ({"$lte": "2026-03-01"}, ["2026-02-28", "2026-03-01"], ["2026-03-02", 5]),
        ({"$in": ["a", 1, {"$gt": 5}]}, ["a", 1.0, 6], ["A", True, "1"]),
        ({"$not": None}, [0, "", False], [None]),
        ({"$not": {"$in": [1, 2]}}, [3], [2]),
        ({"$contains": "can't"}, ["I CAN\u2019T.", ["can't"]], ["can", ["I can't"], 5]),
        ({"$contains": {"$has": {"n": 2}}}, [[{"n": 1}, {"n": 2, "m": 0}]], [[{"n": 1}], "n"]),
        ({"$matches": r"^R-\d+$"}, ["R-12", "R\u201112"], ["r-12", 12]),
        ({"$any_order": [{"$gt": 0}, 1, 1]}, [[1, 1, 2], [1, 1, 1]], [[1, 2, 2], [1, 1]]),
        ({"$has": {"to.city": "Oslo"}}, [{"to": {"city": "Oslo"}, "n": 1}], [{"to": {}}, []]),
        ({"n": {"$gt": 1}}, [{"n": 2}], [{"n": 2, "m": 1}, {}]),
        ({"$gt": 5}, [{"$gt": 5}], [{"$gt": 6}]),
        (5.01, [25 - 19.99], [5.0100001, "5.01"]),
        (0, [0.1 + 0.2 - 0.3], [1e-6, False]),
        (1e-12, [1e-12], [5e-12, 0]),
        (1_700_000_000.5, [1_700_000_000.5], [1_700_000_000.501]),
        (10**400, [10**400], [10**400 + 1, 1.0]),
    ],
    ids=lambda value: "",
)
def test_what_an_expected_value_fits(expected, fits, misfits):
    assert [value for value in fits + misfits if matches(expected, value)] == fits


def test_a_dotted_name_is_a_path_unless_a_field_has_that_name():
    row = {"to": {"city": "Oslo"}, "a.b": {"c": 1}, "items": [{"sku": "x"}, {"sku": "y"}]}
    assert has_fields({"to.city": "Oslo", "a.b.c": 1, "items.1.sku": "y", "items.2": None}, row)
    assert has_fields({"items.-1.sku": "y", "to.city.name": None}, row)
    assert not has_fields({"to.city": "Oslo"}, row | {"to.city": "Rome"})


def test_one_added_item_is_one_difference():
    assert list(differences([1, 2, 3], [1, 9, 2, 3], "a")) == [{"path": "a[1]", "actual": 9}]


def test_any_order_agrees_with_trying_every_order():
    rng = random.Random(15)
    for _ in range(500):
        size = rng.randrange(6)
        expected = [{"$in": rng.sample(range(5), rng.randint(1, 3))} for _ in range(size)]
        actual = [rng.randrange(5) for _ in range(size)]
        some_order = any(matches(expected, list(each)) for each in itertools.permutations(actual))
        assert matches({"$any_order": expected}, actual) == some_order


def test_two_values_have_differences_exactly_when_they_are_unequal():
    rng = random.Random(15)

    def value(depth):
        kind = rng.randrange(3 if depth else 1)
        if kind == 0:
            return rng.choice(["a", 2, None])
        items = [value(depth - 1) for _ in range(rng.randrange(3))]
        return items if kind == 1 else dict(zip("xy", items, strict=False))

    for _ in range(5000):
        left, right = value(2), value(2)
        found = list(differences(left, right))
        assert bool(found) == (left != right)
        assert all(each.get("expected", ...) != each.get("actual", ...) for each in found)


@pytest.mark.parametrize(
    ("check", "told"),
    [
        ({"args": {"n": {"$gtt": 1}}}, "Did you mean '$gt'?"),
        ({"args": {"n": {"$gt": 1, "unit": "kg"}}}, "beside a matcher"),
        ({"args": {"n": {"$gt": [1]}}}, "must be a number"),
        ({"args": {"n": {"$in": 1}}}, "must be a list"),
        ({"args": {"n": {"$not": {"$in": []}}}}, "is empty"),
        ({"args": {"n": [{"$matches": "("}]}}, "not a regular expression"),
        ({"args": {"n": {"$gt": 5, "$lt": 2}}}, "no value is within"),
        ({"times": {"$gte": 0}}, "every number of times fits"),
        ({"times": {"$gt": 1, "$lt": 2}}, "no number of times fits"),
        ({"times": {"lte": 2}}, "such as {$lte: 2}"),
        ({"times": {"$lte": "2"}}, "holds a number"),
    ],
)
def test_a_matcher_that_makes_no_sense_is_refused(check, told):
    (problem,) = problems_in_evals([{"name": "e", "tool_called": "t", **check}])
    assert told in problem
