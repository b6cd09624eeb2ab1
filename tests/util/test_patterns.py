"""A user's pattern means what it means to `re`, and cannot run for ever."""

import asyncio
import random
import re
import warnings

import pytest

from plurai_observability.util import patterns
from plurai_observability.util.patterns import PatternTimeout, compile_pattern

ENDLESS, TEXT = r"^(a|aa)+$", "a" * 200 + "!"
PARTS = [*"ab1 .*+?|^$[]{}():e-", r"\d", r"\[", "{2}", "{1,}", "{e}", "{s<=1}", "[:alpha:]", "[^"]


def test_random_patterns_match_what_re_matches():
    chance = random.Random(1)
    for _ in range(1500):
        source = "".join(chance.choices(PARTS, k=chance.randint(1, 6)))
        try:
            with warnings.catch_warnings(action="ignore"):
                expected = re.compile(source)
        except re.error:
            with pytest.raises(re.error):
                compile_pattern(source)
            continue
        for text in ("ab1 a{e} [:b]", "aab{s<=1}", "e-1:]{}", ""):
            match = expected.search(text)
            assert compile_pattern(source).search(text) == (match and match[0]), (source, text)


def test_flags_are_those_of_re():
    assert compile_pattern(r"\w+", re.ASCII | re.IGNORECASE).search("éa") == "a"


def test_an_endless_match_is_stopped_and_the_loop_goes_on(monkeypatch):
    monkeypatch.setattr(patterns, "TIME_LIMIT", 0.05)
    with pytest.raises(PatternTimeout, match="201 characters"):
        compile_pattern(ENDLESS).spans(TEXT)

    async def search_beside_other_work():
        searching = asyncio.create_task(compile_pattern(ENDLESS).search_off_loop(TEXT))
        await asyncio.sleep(0)
        assert not searching.done()
        await searching

    with pytest.raises(PatternTimeout):
        asyncio.run(search_beside_other_work())
