import asyncio
import enum
import functools
import json
import re
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, ConfigDict, Field, model_validator

from plurai_observability.environments.callables import tool_names
from plural import App, Observation, State, action
from tests.environments.playing import Opened


class Shelf(State):
    books: list[str] = Field(default_factory=list)
    visits: int = 0


class Loan(BaseModel):
    title: str
    days: int = 14


class Cover(enum.Enum):
    HARD = "hard"
    SOFT = "soft"


class Spine(Observation):
    title: str
    shelf_mark: str

    def render(self):
        return self.title.upper()


class Row(Observation):
    spines: list[Observation]


class Library(App[Shelf]):
    @action
    def lend(
        self,
        loan: Loan,
        cover: Cover = Cover.SOFT,
        copies: Annotated[int, Field(ge=1, description="How many.")] = 1,
        desk: Literal["front", "back"] | None = None,
    ):
        """Lend a book.

        It is due after `days`.

        Args:
            loan: What to lend,
                and for how long.
            desk (str): Where.
        """
        return f"{copies} {cover.name} {loan.title} for {loan.days}"

    @action
    def shelve(self, title: str):
        """Put a book back.

        :param title: The book.
        """
        if not title:
            raise ValueError("Name the book.")
        self.state.books.append(title)

    @action(timeout_seconds=2)
    def show(self, kind: str):
        spine = Spine(title="Emma", shelf_mark="hidden")
        return {
            "text": ' as "is" ',
            "dict": {"é": 1},
            "list": [1, None],
            "model": Loan(title="Emma"),
            "observation": spine,
            "nested": {"top": spine, "row": Row(spines=[spine])},
            "view": {1: spine}.values(),
            "none": None,
        }[kind]

    @action
    async def wait(self, schema: str, _id: int = 0, json: bool = False):
        await asyncio.sleep(0)
        return [schema, _id, json]

    def helper(self):
        raise AssertionError("not an action")


def test_only_marked_methods_are_actions():
    assert list(Opened(Library()).tools) == ["lend", "shelve", "show", "wait"]


def test_the_docstring_and_the_types_describe_an_action():
    tools = Opened(Library()).tools
    assert tools["lend"]["description"] == "Lend a book.\n\nIt is due after `days`."
    schema = tools["lend"]["parameters"]
    assert schema["required"] == ["loan"]
    assert {name: each.get("description") for name, each in schema["properties"].items()} == {
        "loan": "What to lend, and for how long.",
        "cover": None,
        "copies": "How many.",
        "desk": "Where.",
    }
    assert schema["properties"]["copies"]["minimum"] == 1
    assert schema["$defs"]["Cover"]["enum"] == ["hard", "soft"]
    assert tools["shelve"]["description"] == "Put a book back."
    assert tools["shelve"]["parameters"] == {
        "type": "object",
        "properties": {"title": {"type": "string", "description": "The book."}},
        "required": ["title"],
        "additionalProperties": False,
    }


def test_arguments_arrive_as_their_declared_types():
    episode = Opened(Library())
    assert episode.see("lend", loan={"title": "Emma"}, cover="hard") == "1 HARD Emma for 14"
    assert episode.see("wait", schema="s", _id="7", json=True) == '["s", 7, true]'


@pytest.mark.parametrize(
    ("kind", "shown"),
    [
        ("text", ' as "is" '),
        ("dict", '{"é": 1}'),
        ("list", "[1, null]"),
        ("model", '{"title": "Emma", "days": 14}'),
        ("observation", "EMMA"),
        ("nested", '{"top": "EMMA", "row": {"spines": ["EMMA"]}}'),
        ("view", '["EMMA"]'),
        ("none", ""),
    ],
)
def test_each_kind_of_return_value_has_its_observation(kind, shown):
    assert Opened(Library()).see("show", kind=kind) == shown


def test_a_value_error_is_feedback_and_the_episode_goes_on():
    library = Library()
    episode = Opened(library)
    observation, reward, terminated, truncated, info = episode.step("shelve", {"title": ""})
    assert (observation, reward, terminated, truncated) == (
        "Error: Name the book.",
        0,
        False,
        False,
    )
    assert info["status"] == "error"
    episode.see("shelve", title="Emma")
    assert library.state.books == ["Emma"]


@pytest.mark.parametrize(
    ("name", "arguments", "said"),
    [
        ("shelve", {}, "title: Field required"),
        ("shelve", {"title": 3}, "title: Input should be a valid string"),
        ("shelve", {"title": "x", "row": 1}, "row: Extra inputs are not permitted"),
        ("shelve", "{broken", "must be a JSON object"),
        ("shelf", {}, "no action 'shelf'. Did you mean 'shelve'?"),
        ("reset", {"initial_state": {}}, "no action 'reset'"),
        ("helper", {}, "no action 'helper'"),
    ],
)
def test_a_call_that_does_not_fit_is_feedback(name, arguments, said):
    observation = Opened(Library()).step(name, arguments).observation
    assert observation.startswith("Error: ") and said in observation


def test_any_other_exception_breaks_the_episode():
    with pytest.raises(KeyError):
        Opened(Library()).see("show", kind="unheard of")


class Vault(State):
    model_config = ConfigDict(validate_assignment=True)
    code: str = "hidden"
    tries: int = 0
    loan: Loan = Loan(title="Emma")

    @model_validator(mode="after")
    def few_tries(self):
        if self.tries > 3:
            raise ValueError("Too many tries.")
        return self


class Bank(App[Vault]):
    @action
    def assign(self, field: str, nested: bool = False):
        setattr(self.state.loan if nested else self.state, field, 4)

    @action
    @functools.cache  # noqa: B019
    def double(self, number: int):
        return number * 2


def test_a_validation_error_is_feedback_that_does_not_quote_the_state():
    assert Opened(Bank()).see("assign", field="tries") == "Error: Value error, Too many tries."


@pytest.mark.parametrize("nested", [False, True])
def test_an_assignment_to_a_misspelt_field_is_a_bug(nested):
    with pytest.raises(ValueError, match="trys"):
        Opened(Bank()).see("assign", field="trys", nested=nested)


def test_a_method_that_a_decorator_wraps_in_an_object_is_an_action():
    assert Opened(Bank()).see("double", number="4") == "8"


def test_a_value_error_from_render_is_a_bug():
    class Smudge(Observation):
        def render(self):
            raise ValueError("the hidden answer")

    class Printer(App):
        @action
        def print(self):
            return Smudge()

    with pytest.raises(ValueError, match="hidden answer"):
        Opened(Printer()).see("print")


def test_an_action_has_thirty_seconds_unless_it_says_otherwise():
    episode = Opened(Library())
    episode.see("shelve", title="Emma")
    episode.see("show", kind="none")
    allowed = [seconds for _, seconds, limit in episode.announced if limit == "timeout_seconds"]
    assert 2 < allowed[0] <= 30 and allowed[1] <= 2
    assert [each.timeout_seconds for each in Library()._open()] == [30, 30, 2, 30]


def test_state_starts_from_a_copy_of_the_initial_state():
    library, initial = Library(), {"books": ["Emma"]}
    Opened(library, initial_state=initial).see("shelve", title="Kim")
    assert library.state.books == ["Emma", "Kim"]
    Opened(library, initial_state=initial)
    assert library.state.books == initial["books"] == ["Emma"]


def test_each_apps_reset_gets_its_share_and_gives_the_first_observation():
    class Roll(State):
        face: int

    class Die(App[Roll]):
        def reset(self, initial_state):
            self.state = Roll(face=initial_state["seed"] % 6)
            return {"got": initial_state}

    class Annex(Library):
        def reset(self, initial_state):
            return Spine(title=self.state.books[0], shelf_mark="")

    library, die = Library(), Die()
    initial = {"seed": 8, "annex": {"books": ["Kim"]}, "library": Shelf(visits=2)}
    episode = Opened(library, die, Annex(), initial_state=initial)
    assert episode.first_observation == '{"got": {"seed": 8}}\n\nKIM'
    assert (library.state, die.state) == (Shelf(visits=2), Roll(face=2))


def test_an_override_stays_an_action():
    class Quiet(Library):
        def shelve(self, title: str):
            return "hush"

    assert Opened(Quiet()).see("shelve", title="Emma") == "hush"


def test_only_a_name_that_two_apps_offer_is_prefixed():
    class MusicRoom(App):
        @action
        def lend(self):
            return "a flute"

    episode = Opened(Library(), MusicRoom())
    assert list(episode.tools) == ["library__lend", "shelve", "show", "wait", "music_room__lend"]
    assert episode.see("music_room__lend") == episode.see("music_room.lend") == "a flute"
    assert episode.see("lend").endswith("Call library__lend or music_room__lend.")


def test_tool_names_suit_every_provider_and_stay_distinct():
    actions = ["a.b", "a_b", "a b", "café", "3d", "検索", "注文", "x" * 70, "x" * 71, "_go", ""]
    names = tool_names([("app", name) for name in actions] + [("my app/2", "café")])
    assert all(re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,63}", name) for name in names), json.dumps(
        names
    )
    assert len(set(names)) == len(names)
    assert (names[1], names[3], names[-1]) == ("a_b", "app__cafe", "my_app_2__cafe")
