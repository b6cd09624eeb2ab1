import re
from pathlib import Path

import plurai
import plurai.observability
import plurai_observability
from plurai_observability import bridge
from tests.support import REPOSITORY
from tests.support.benches import plurai as command
from tests.surface.listing import promised, surface

PINNED = set(Path(__file__).with_name("surface.txt").read_text(encoding="utf-8").splitlines())


def test_nothing_that_was_offered_is_gone_or_changed():
    assert sorted(PINNED - set(surface())) == []


def test_every_name_that_the_manual_shows_is_pinned(shared):
    assert sorted(set(promised(shared)) - PINNED) == [], "Add these to surface.txt"


def test_the_two_import_names_offer_the_same_objects():
    assert plurai_observability.__all__ == plurai.observability.__all__
    for name in plurai_observability.__all__:
        assert getattr(plurai_observability, name) is getattr(plurai.observability, name)


def test_the_command_prints_the_packages_version():
    assert command("--version").stdout == f"{plurai.__version__}\n"


def test_the_reference_lists_every_command_and_every_flag_of_run():
    reference = (REPOSITORY / "docs/reference.md").read_text(encoding="utf-8")
    found = (re.fullmatch(r"command plurai (?:run (--\S+)|([a-z][a-z -]*))", x) for x in PINNED)
    words = [match[1] or match[2] for match in found if match and " --" not in (match[2] or "")]
    assert len(words) > 30
    assert [word for word in words if f"`{word}" not in reference] == []


def test_the_sink_guide_names_all_that_the_bridge_offers():
    guide = (REPOSITORY / "docs/writing-a-sink.md").read_text(encoding="utf-8")
    assert [name for name in bridge.__all__ if not re.search(rf"`{name}\b", guide)] == []


def test_every_link_in_the_manual_leads_somewhere():
    pages = [REPOSITORY / "README.md", *REPOSITORY.glob("docs/**/*.md")]
    broken = []
    for page in pages:
        for target, anchor in re.findall(
            r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")
        ):
            file = page.parent / target if target else page
            if not file.exists() or (anchor and anchor not in _anchors(file)):
                broken.append(f"{page.name}: {target}#{anchor}")
    assert broken == []


def _anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
