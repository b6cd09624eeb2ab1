"""The report and the comparison in a real browser."""

import base64
import gzip
import json
import os
import random
import re

import pytest
from playwright.sync_api import expect

from plurai_observability.cli.report import report
from plurai_observability.records.events import AgentSpan, FaultEvent, ModelCall, ToolEvent
from plurai_observability.records.prompts import PromptPacker
from plurai_observability.records.trials import Verdict
from plurai_observability.reports.page.verdicts import read_comment
from plurai_observability.store.ledger import Entry, Ledger
from plurai_observability.store.reader import RunStore
from plurai_observability.util.json import dumps
from tests.reports.runs import (
    HOSTILE,
    HOSTILE_SHOWN,
    attempt,
    in_process,
    lettered,
    turn,
    write_run,
)
from tests.support import EXAMPLES
from tests.support.benches import run_bench, scenario, write_bench
from tests.support.model_server import ModelServer
from tests.watcher.agent import LOOP, asks, by_first_words

PHONE = 390


def reported(folder):
    report(folder)
    return folder / "report.html"


def deliver(folder, *urls):
    with RunStore(folder) as store:
        ledger = Ledger(store.connection, "somewhere")
        ledger.register("arize")
        ledger.write(Entry(number, "delivered", url=url) for number, url in enumerate(urls, 1))


def unfold(page):
    """Folds hold folds, which are drawn when their parent opens."""
    for _ in range(3):
        page.evaluate("""async () => {
            for (const fold of document.querySelectorAll("details")) fold.open = true;
            await new Promise((done) => setTimeout(done, 20));
        }""")
    return page.locator("#pane").inner_text()


def overflows(page):
    return page.evaluate("""() => [document.documentElement, document.getElementById("pane")]
        .some((node) => node.scrollWidth > node.clientWidth)""")


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    scenarios = {"good": "PPP", "lost": "PUU", "coin": "PFP", "bad": "FFF"}
    scenarios["good"] = [*"PP", attempt("passed", turn("A needle in the reply"))]
    tags = {"good": {"tags": ["refund"]}, "coin": {"tags": ["refund", "policy"]}}
    folder = write_run(tmp_path_factory.mktemp("mixed") / "run", scenarios, items=tags)
    deliver(folder, "http://localhost/trace/1", "javascript:alert(1)")
    return reported(folder)


def test_the_overview_has_the_figures_and_the_first_failure_is_open(visit, mixed):
    page = visit(mixed)
    for selector, text in {
        "#rate": "60.0% 6 of 10 95% interval",
        "#rate .warn": "6 of 12 over all trials (50.0%)",
        "#legend": "✓ passed ✕ the agent failed ? unscored",
        ".standing": "failed The agent's failure",
        "#unscored": "2 2 provider failed",
        "#latency": "2.0 s",
        "#tokens": "1,320",
        "#cost": "$0.1100",
        "#delivery": "2 to arize; 10 pending plurai sync",
        "#chances": "0.67 k=1 0.44 k=2 0.33 k=3",
        "[data-filter=eval]": "paid 5/9",
        "[data-name=refund]": "refund 5/6",
        "[data-filter=scenario]": "coin 2/3",
        ".finding": "o1.paid expected 40 actual 80",
        ".rerun": "--scenario-id bad",
    }.items():
        assert text in " ".join(page.inner_text(selector).split())
    expect(page.locator("#rows .name")).to_have_text(["bad", "coin", "lost", "good"])


def test_filters_and_search_narrow_the_grid(visit, mixed):
    page = visit(mixed)
    names = page.locator("#rows .name")
    page.get_by_role("button", name="unscored 1").click()
    expect(names).to_have_text(["lost"])
    page.click("[data-name=refund]")
    expect(names).to_have_text(["coin", "good"])
    page.click("[data-filter=eval]")
    expect(names).to_have_text(["bad", "coin"])
    page.get_by_role("button", name="did not pass: paid").click()
    page.fill("#search", "RATE limited")
    expect(names).to_have_text(["lost"])
    page.fill("#search", "needle in")
    expect(names).to_have_count(0)
    page.check("#deep")
    expect(names).to_have_text(["good"])
    names.click()
    expect(page.locator(".entry.agent")).to_contain_text("A needle in the reply")


def test_the_keyboard_reaches_any_trial_and_the_address_leads_back_to_it(visit, mixed):
    page = visit(mixed)
    for key in ("Tab", "Enter", "ArrowDown", "j", "ArrowRight"):
        page.keyboard.press(key)
    expect(page.locator("#pane h2")).to_have_text("lost")
    expect(page.locator(".standing")).to_contain_text("trial 3")
    page.keyboard.press("Enter")
    expect(page.locator("#pane")).to_be_focused()
    page.keyboard.press("Escape")
    expect(page.locator("#rows .open .name")).to_be_focused()
    page.reload()
    expect(page.locator(".standing")).to_contain_text("trial 3")
    expect(page.locator(".outcome")).to_contain_text("not counted against the agent")
    page.keyboard.type("/good\n")
    expect(page.locator("#pane h2")).to_have_text("good")
    expect(page.locator("#pane a")).to_have_attribute("href", "http://localhost/trace/1")
    page.keyboard.press("ArrowRight")
    expect(page.locator(".standing")).to_contain_text("trial 2")
    expect(page.locator("#pane a")).to_have_count(0)


def test_on_a_phone_a_trial_covers_the_page_until_back_is_pressed(visit, mixed):
    page = visit(mixed, width=PHONE, color_scheme="dark")
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(15, 17, 22)"
    expect(page.locator("#pane")).to_be_hidden()
    for leave in (page.go_back, page.get_by_role("button", name="Back").click):
        page.get_by_role("button", name="coin", exact=True).click()
        expect(page.locator("#pane h2")).to_have_text("coin")
        assert not overflows(page)
        leave()
        expect(page.locator("#pane")).to_be_hidden()


def test_hostile_text_is_shown_as_text_everywhere(visit):
    text = HOSTILE + "w" * 300
    call = ToolEvent(turn=1, tool=text, args={text: 1}, result=text, world_changes={text: {"a": 1}})
    fault = FaultEvent(owner="agent", message=text, traceback=text, turn=1)
    verdict = Verdict(name=text, passed=False, score=0.0, comment=text)
    played = attempt("failed", call, turn(text, user=text), fault, verdicts=[verdict], reason=text)
    items = {text: {"tags": [text]}}
    folder = write_run("run", {text: [played, "P"]}, items=items, version=text, log=text)
    in_process("compare", folder, folder, "--html", "compared.html")
    for path in (reported(folder), "compared.html"):
        page = visit(path, width=PHONE)
        assert not overflows(page)
        page.click("#rows .name")
        expect(page.locator(".entry.agent .said").last).to_have_text(HOSTILE_SHOWN + "w" * 300)
        assert unfold(page).count(HOSTILE_SHOWN) >= 10
        assert not overflows(page)
        assert page.evaluate("[window.attacked, document.images.length]") == [None, 0]


def test_the_timeline_shows_all_that_a_trial_recorded(visit):
    upload = {"name": "bill.pdf", "content_type": "application/pdf", "size_bytes": "[redacted]"}
    span = AgentSpan(span_id="1", name="retrieve", started_at=0, ended_at=1, error="no index")
    pause = {"prompt": "Refund 40?", "choices": ["yes", "no"]}
    step = {"turn": 2, "tool": "pay", "app": "shop", "reward": 0.5, "injected": True}
    wide = {"2": 2**64, "1": 1.0, "pad": "x" * 300}
    function = {"name": "look_up", "arguments": '{"id": 7}'}
    seed = [
        {"role": "system", "content": "Be brief"},
        {"role": "user", "content": "An earlier question"},
        {"role": "assistant", "content": None, "tool_calls": [{"function": function}]},
        {"role": "tool", "content": "An earlier result"},
    ]
    outage = FaultEvent(owner="provider", message="503 overloaded", traceback="line 7")
    attempts = [
        attempt("provider_failed", outage, reason=outage.message, superseded=True),
        attempt(
            "not_measured",
            turn("Welcome", index=0, user=""),
            turn("", files=[upload], interrupt=pause, spans=[span], agent_state={"step": "ask"}),
            ToolEvent(**step, result=wide, world_changes={"o1": {"paid": 40}, "o2": None}),
            turn("y" * 60_000, index=2, interrupt_choice=False),
            turn("", index=3, inputs={"document": "in"}, output={"label": "out"}),
            verdicts=[Verdict(name="polite", passed=None, score=None, comment="No judge")],
            resume_seed=seed,
            support_calls=[ModelCall(role="judge", output={"content": "Unsure"}, cost=0.25)],
            stop_reason="max_steps",
            receipt={"denied": {"shell": "by policy"}},
        ),
    ]
    items = {"s": {"input": {"world": {"o1": {"paid": 0}}}}}
    folder = write_run("run", {"s": attempts}, trials=2, items=items, log="debug print")
    page = visit(reported(folder))
    shown = " ".join(unfold(page).split())
    for text in (
        *("Be brief", "An earlier question", 'look_up args {"id": 7}', "An earlier result"),
        *("Turn 0 Agent", "bill.pdf (application/pdf, [redacted] bytes)", "Chose false"),
        *("paused to ask", 'Asks Refund 40? Choices ["yes", "no"]', "no index", '"step": "ask"'),
        *("pay injected reward 0.5", '"2": 18446744073709551616, "1": 1.0'),
        *("o1.paid 0 → 40", "o2 deleted", "[cut: 60,000 characters"),
        *('Inputs {"document": "in"}', '{"label": "out"}', "polite undecided No judge"),
        *("Stop reason max_steps", "by policy", "Unsure", "debug print"),
        *("Attempt 1: provider failed", "503 overloaded", "line 7"),
    ):
        assert text in shown
    overview = " ".join(page.inner_text("#overview").split())
    for text in ("incomplete: 1 trial to go", "no trial was scored", "simulation $0.2500"):
        assert text in overview


def test_a_large_run_is_drawn_a_page_at_a_time_from_many_chunks(visit):
    scenarios = {f"s{n}": [attempt("passed", turn(f"Reply {n}." + "z" * 9000))] for n in range(130)}
    page = visit(reported(write_run("run", scenarios | {"unplayed": ""})))
    assert page.locator("script.chunk").count() > 2
    expect(page.locator("#pane")).to_contain_text("No trial of this scenario has finished")
    expect(page.locator("#rows li")).to_have_count(60)
    page.click("#more")
    expect(page.locator("#rows li")).to_have_count(120)
    page.check("#deep")
    page.fill("#search", "reply 129.")
    expect(page.locator("#rows .name")).to_have_text(["s129"])
    page.fill("#search", "REPLY 7.z")
    expect(page.locator("#rows .name")).to_have_text(["s7"])
    page.fill("#search", "reply 129.")
    expect(page.locator("#rows .name")).to_have_text(["s129"])
    page.click("#rows .cell")
    expect(page.locator(".entry.agent")).to_contain_text("Reply 129.")


def test_a_real_bug_leads_from_the_wrong_value_to_the_call_that_differs(visit):
    desk = EXAMPLES / "support_desk"
    old = run_bench(desk, "--tag", "faults", "--trials", 3, out="old")
    new = run_bench(
        desk, "--tag", "faults", "--trials", 3, out="new", env={"SUPPORT_DESK_BUG": "1"}
    )
    assert in_process("compare", old.folder, new.folder, "--html", "c.html").returncode == 1
    assert in_process("report", "new").stdout == "Report: new/report.html\n"
    page = visit("c.html")
    expect(page.locator("#verdict")).to_contain_text("1 scenario regressed")
    expect(page.locator("details.same > summary")).to_contain_text("Turn 1")
    left, right = page.locator(".entry.differs").all()[:2]
    expect(left).to_contain_text("get_order")
    page.get_by_role("button", name="written by refund_order in turn 2").click()
    expect(right).to_be_focused()
    expect(right).to_contain_text("80")
    assert left.bounding_box()["x"] < right.bounding_box()["x"]


def test_a_comparison_shows_scenarios_that_only_one_run_has(visit):
    old = write_run("old", {"both": "PFP", "gone": "PPP"})
    new = write_run("new", {"both": "PPP", "added": [lettered("F")] * 3})
    in_process("compare", old, new, "--html", "c.html")
    page = visit("c.html")
    expect(page.locator(".standing .badge")).to_have_text(["failed", "passed"])
    page.keyboard.press("Shift+ArrowRight")
    expect(page.locator(".standing .badge")).to_have_text(["passed", "passed"])
    for name, reply in (("added", "Reply F"), ("gone", "Reply P")):
        page.keyboard.press("j")
        expect(page.locator("#pane h2")).to_have_text(name)
        expect(page.locator(".entry.agent")).to_contain_text(reply)


def words(locator):
    return " ".join(locator.inner_text().split())


def failed_with(*differences, comment="short"):
    verdict = Verdict(
        name="db", passed=False, score=0.0, comment=comment, differences=list(differences)
    )
    return attempt("failed", turn(), verdicts=[verdict], reason=f"db: {comment}")


def test_a_difference_is_marked_within_long_values_and_the_rest_opens(visit):
    long = "lorem ipsum " * 40 + "{}" + " dolor sit" * 40 + " {} amet"
    huge = "z" * 70_000
    differences = [
        {"path": "o1.note", "expected": long.format("refund", 1), "actual": long.format("fee", 2)},
        {"path": "o1.blob", "expected": huge + "A", "actual": huge + "B"},
        {"path": "o1.paid", "expected": 40, "actual": "40"},
        {"path": "o1.gone", "expected": None},
        {"path": "o1.legs", "expected": [{"to": "SEA"}], "actual": [{"to": "SEA"}, {"to": "😀"}]},
    ]
    page = visit(reported(write_run("run", {"s": [failed_with(*differences)]})))
    findings = page.locator(".finding")
    expect(findings).to_have_count(3)
    expect(findings.nth(0).locator("mark")).to_have_text(["refund", "1", "fee", "2"])
    expect(findings.nth(1).locator("mark")).to_have_text(["A", "B"])
    assert words(findings.nth(2)) == 'o1.paid expected 40 actual "40"'
    expected = findings.nth(0).locator(".good")
    assert len(words(expected)) < 400
    for _ in range(2):
        expected.get_by_role("button", name="equal characters").first.click()
    assert words(expected) == f'"{long.format("refund", 1)}"'
    page.get_by_text("and 2 more").click()
    expect(findings).to_have_count(5)
    assert words(findings.nth(3)) == "o1.gone expected null actual no value"
    expect(findings.nth(4).locator("mark")).to_have_text([', {"to": "😀"}'])


def test_a_matcher_is_not_compared_with_the_value_letter_by_letter(visit):
    differences = [
        {"path": "replies", "expected": {"$contains": "a refund"}, "actual": ["No: a fee"]},
        {"path": "o1.to", "expected": {"$has": {"city": "Oslo"}}, "actual": {"city": "Rome"}},
    ]
    findings = visit(reported(write_run("run", {"s": [failed_with(*differences)]}))).locator(
        ".finding"
    )
    expect(findings.nth(1).locator(".bad mark")).to_have_text(["Rome"])
    expect(findings.nth(0).locator("mark")).to_have_count(0)
    expect(findings.nth(0)).to_contain_text('{"$contains": "a refund"}')


def test_an_injected_fault_and_a_broken_mock_do_not_look_like_the_agents(visit):
    broken = FaultEvent(owner="harness", message="The mock of pay is broken: KeyError", turn=1)
    call = {"turn": 1, "mode": "mock", "status": "error"}
    played = attempt(
        "not_valid",
        ToolEvent(**call, tool="look", result="timeout", injected=True),
        ToolEvent(**call, tool="find", result="no such id", rejected=True),
        ToolEvent(**call, tool="pay", result=broken.message),
        turn(""),
        broken,
        FaultEvent(owner="agent", message="RuntimeError: pay failed", turn=1),
        reason=broken.message,
    )
    crash = FaultEvent(owner="agent", message="ValueError", turn=1)
    crashed = attempt("agent_raised", turn(""), crash, reason=crash.message)
    page = visit(reported(write_run("run", {"s": [played, crashed]})))
    expect(page.locator(".entry.fault.is-bad")).to_contain_text("Agent fault")
    page.keyboard.press("ArrowLeft")
    injected = page.locator(".entry.is-injected")
    expect(injected).to_contain_text("look")
    expect(injected).to_have_css("border-style", "dashed")
    assert words(page.locator(".entry.is-bad .who")).startswith("find error arguments rejected")
    expect(page.locator(".entry.is-warn .who b")).to_have_text(
        ["pay", "Harness fault", "Raised with the harness fault"]
    )
    assert not re.search("agent fault|agent's failure", words(page.locator("#pane")), re.I)
    expect(page.locator("#pane .legend li")).to_have_count(3)
    expect(page.locator("#pane .legend")).to_contain_text("injected by the scenario")


def test_a_tool_that_never_ran_is_not_called_real(visit):
    stop = FaultEvent(owner="harness", message="The bench does not name wipe", turn=1)
    played = attempt(
        "not_valid",
        ToolEvent(turn=1, tool="add"),
        ToolEvent(turn=1, tool="made_up", status="not_dispatchable"),
        ToolEvent(turn=1, tool="wipe", status="denied", refusal={"by": "harness"}),
        turn(""),
        stop,
        reason=stop.message,
    )
    page = visit(reported(write_run("run", {"s": [played]})))
    badges = ["real", "not dispatchable", "denied", "not counted against the agent"]
    expect(page.locator(".entry.tool .badge")).to_have_text(badges)
    expect(page.locator(".entry.tool.is-warn .who b")).to_have_text(["wipe"])


def test_search_goes_to_the_trial_and_the_place_and_marks_it(visit):
    filler = [turn("filler\n" * 30, index=n) for n in range(1, 5)]
    result = {"pad": "x" * 300, "note": 'she said "ship it"', "file": "C:\\temp\\new", "n": [7, 8]}
    nested = json.dumps({"pad": "y" * 300, "inner": json.dumps({"city": 'Zürich "HB"'})})
    calls = [ToolEvent(turn=5, tool="read", result=each) for each in (result, nested)]
    thought = ModelCall(reasoning="a private thought", output={"content": "Done."})
    found = attempt("passed", *filler, *calls, turn(index=5, model_calls=[thought]))
    outage = FaultEvent(owner="provider", message="503", traceback="in retry_forever()")
    replaced = attempt("provider_failed", outage, reason="503", superseded=True)
    late = [{"path": f"p{n}", "expected": "a b", "actual": f"a late{n} b"} for n in range(5)]
    scenarios = {"first": "FFF", "second": ["P", found, "F"], "third": [replaced, *"PPU"]}
    page = visit(reported(write_run("run", scenarios | {"fourth": [*"FF", failed_with(*late)]})))
    page.check("#deep")
    for phrase, name, trial, marked in (
        ('said "ship it"', "second", 2, r"said \"ship it\""),
        ("retry_forever()", "third", 1, "retry_forever()"),
        ("c:\\temp\\new", "second", 2, r"C:\\temp\\new"),
        ("a late4 b", "fourth", 3, "a late4 b"),
        ('zürich "hb"', "second", 2, r"Z\\u00fcrich \\\"HB\\\""),
        ("rate limited", "third", 3, "rate limited"),
        ('"n": [7, 8]', "second", 2, '"n": [ 7, 8 ]'),
        ("private thought", "second", 2, "private thought"),
    ):
        page.fill("#search", phrase)
        hits = page.locator("mark.hit")
        expect(hits.first).to_have_text(marked[:2] if name == "fourth" else marked)
        expect(hits.first).to_be_in_viewport()
        expect(page.locator("#rows .name")).to_have_text([name])
        expect(page.locator(".standing")).to_contain_text(f"trial {trial}")
        expect(page.locator("#search")).to_be_focused()
    page.fill("#search", "(*\\")
    expect(page.locator("#nothing")).to_have_text("No scenario matches.")
    expect(page.locator("mark.hit")).to_have_count(0)
    expect(page.locator(".standing")).to_contain_text("trial 2")


def test_clicking_an_eval_opens_a_trial_that_failed_it(visit):
    def judged(status, **answers):
        verdicts = [Verdict(name=n, passed=passed, score=None) for n, passed in answers.items()]
        return attempt(status, turn(), verdicts=verdicts)

    scenarios = {
        "undecided": [judged("failed", a=False, b=None)] * 2,
        "both": [judged("failed", a=False, b=True), judged("failed", a=True, b=False)],
    }
    path = reported(write_run("run", scenarios))
    for width in (1440, PHONE):
        page = visit(path, width=width)
        page.click("[data-name=b]")
        expect(page.locator("#pane h2")).to_have_text("both")
        expect(page.locator(".standing")).to_contain_text("trial 2")
        expect(page.locator(".verdict.is-bad b")).to_be_in_viewport()
        expect(page.locator(".verdict.is-bad b")).to_have_text("b")


def test_back_undoes_each_step_and_the_address_holds_the_filter_and_the_search(visit, mixed):
    page = visit(mixed)
    names, title = page.locator("#rows .name"), page.locator("#pane h2")
    page.get_by_role("button", name="lost", exact=True).click()
    page.click("[data-name=refund]")
    expect(title).to_have_text("coin")
    page.check("#deep")
    page.locator("#search").press_sequentially("needle")
    expect(page.locator("mark.hit")).to_have_text("needle")
    sent = visit(mixed, "#" + page.url.partition("#")[2])
    expect(sent.locator("#search")).to_have_value("needle")
    expect(sent.locator("#rows .name")).to_have_text(["good"])
    expect(sent.locator("mark.hit")).to_have_text("needle")
    expect(sent.get_by_role("button", name="tag: refund")).to_be_visible()
    expect(sent.locator("#stale")).to_be_hidden()
    for rows, opened in ((2, "coin"), (4, "lost"), (4, "bad")):
        page.go_back()
        expect(names).to_have_count(rows)
        expect(title).to_have_text(opened)
    expect(page.locator("#search")).to_have_value("")
    page.go_forward()
    expect(title).to_have_text("lost")


def test_a_link_brings_its_row_into_view_and_a_stale_one_says_so(visit):
    path = reported(write_run("run", {f"s{n}": "P" for n in range(150)}))
    page = visit(path, "#scenario=s140&trial=1")
    expect(page.locator("#rows .open")).to_have_text(re.compile("^s140"))
    expect(page.locator("#rows .open")).to_be_in_viewport(ratio=0.9)
    for address, missing in (
        ("#scenario=gone&trial=1", "no scenario “gone”"),
        ("#scenario=s7&trial=9", "no trial 9 of “s7”"),
        ("#tag=old&show=failing", "no scenario that is “failing”, and no tag “old”"),
    ):
        page.evaluate("(address) => (location.hash = address)", address)
        expect(page.locator("#stale")).to_contain_text(missing)
        expect(page.locator("#stale")).to_be_in_viewport()
    page.click("#rows li:nth-child(3) .name")
    expect(page.locator("#stale")).to_be_hidden()
    expect(visit(path, "#scenario=gone", width=PHONE).locator("#stale")).to_be_in_viewport()


def test_a_comparison_marks_reordered_calls_and_shows_ids_whole(visit):
    def calling(*tools):
        return [attempt("passed", *(ToolEvent(turn=1, tool=tool) for tool in tools), turn())]

    name = "refund-of-an-order-" * 8 + "ending"
    old = write_run("old", {name: calling("look", "pay", "mail"), "z": calling("a", "b", "c")})
    new = {name: calling("pay", "look", "mail"), "z": calling("new", "a", "b", "c"), "added": "P"}
    in_process("compare", old, write_run("new", new), "--html", "c.html")
    page = visit("c.html")
    expect(page.locator("#coverage")).to_contain_text("2 scenarios that both runs scored")
    expect(page.locator("#coverage")).to_contain_text("leave out 1 added")
    row = page.get_by_role("button", name=name)
    assert row.evaluate("(node) => node.scrollWidth <= node.clientWidth")
    row.click()
    expect(page.locator(".entry.moved .who b")).to_have_text(["look", "pay", "pay", "look"])
    expect(page.locator(".entry.differs")).to_have_count(0)
    expect(page.locator("h3.turn").first).to_contain_text("only the order differs")
    expect(page.locator("#pane .legend")).to_have_text("in both runs, in another order")
    page.keyboard.press("j")
    expect(page.locator(".entry.differs .who b")).to_have_text(["new"])
    expect(page.locator(".entry.moved")).to_have_count(0)


def test_a_call_that_both_runs_made_is_never_said_to_be_in_only_one(visit):
    def calling(*calls):
        events = (ToolEvent(turn=1, tool=tool, result=result) for tool, result in calls)
        return [attempt("passed", *events, turn())]

    old = {"a": calling(("look", "due"), ("pay", "ok")), "b": calling(("look", 1), ("pay", 2))}
    new = {"a": calling(("pay", "ok"), ("look", "paid")), "b": calling(("look", 3), ("pay", 2))}
    in_process("compare", write_run("old", old), write_run("new", new), "--html", "c.html")
    for name, moved in (("a", ["look", "pay", "pay", "look"]), ("b", [])):
        page = visit("c.html", f"#scenario={name}")
        expect(page.locator(".entry.changed .who b")).to_have_text(["look", "look"])
        expect(page.locator(".entry.moved .who b")).to_have_text(moved)
        expect(page.locator(".entry.differs")).to_have_count(0)
        expect(page.locator("h3.turn .badge")).to_have_text(["differs"])
        expect(page.locator("#pane .legend")).to_contain_text("with another outcome")


def test_an_episode_shows_its_total_reward(visit):
    steps = [ToolEvent(turn=1, tool="go", app="a", reward=n, rewards={"r": n}) for n in (0.1, 0.2)]
    page = visit(reported(write_run("run", {"s": [attempt("passed", *steps, turn())]})))
    assert words(page.locator(".facts")) == "Total reward 0.3"


def watched_calls(turns):
    """A conversation in which each call is sent all that came before."""
    packer, history = PromptPacker(), [{"role": "system", "content": "Follow the policy."}]
    tools = [{"name": "look", "description": "Looks an order up", "parameters": {}}]
    for index in range(1, turns + 1):
        history.append({"role": "user", "content": f"Question {index} {os.urandom(200).hex()}"})
        call = ModelCall(output={"role": "assistant", "content": f"Answer {index}"}, watched=True)
        packer.pack(call, list(map(dumps, history)), tools)
        history.append(call.output)
        yield call


def test_model_calls_show_their_prompt_their_true_duration_and_who_acted(visit):
    first, second, third = watched_calls(3)
    vars(first).update(model="gpt-4o", agent="triage", started_at=10.0, ended_at=11.5)
    vars(first).update(input_tokens=900, output_tokens=40, cost=0.002, reasoning="Think first")
    vars(second).update(model="summariser", started_at=12.0, ended_at=12.25, replayed=True)
    vars(third).update(model="gpt-4o", agent="billing", started_at=14.0, ended_at=15.0)
    third.parameters = {"temperature": 0.2}
    refused = ModelCall(error="HTTP 429", injected=True, watched=True, started_at=13, ended_at=13)
    guessed = ModelCall(input=[{"role": "user", "content": "Local"}], started_at=16, ended_at=18)
    events = (
        ToolEvent(turn=1, tool="look", mode="mock", agent="triage", started_at=11.6, ended_at=11.7),
        turn("Answer 3", said_before=["Answer 1"], model_calls=[first, second, refused, third]),
        turn(index=2, model_calls=[guessed]),
    )
    page = visit(reported(write_run("run", {"s": [attempt("passed", *events)]})))
    assert [words(entry) for entry in page.locator(".entry").all()[1:8]] == [
        "Model call gpt-4o · 1.5 s · 900 tokens in, 40 out, $0.0020by triage",
        "Agent by triage Answer 1",
        "look by triage 100 ms args {} result null",
        "Model call summariser · 250 msreplayed",
        "Model call · 0.0 msinjectederror HTTP 429",
        "Model call gpt-4o · 1.0 sby billing",
        "Agent by billing 2.0 s Answer 3",
    ]
    calls = page.locator(".entry.model")
    expect(calls.nth(2)).to_have_class(re.compile("is-injected"))
    expect(calls.nth(4)).to_contain_text("about 2.0 s")
    expect(page.locator(".prompt")).to_have_count(0)
    calls.nth(3).locator("summary").click()
    sent = ["Follow the policy.", "Question 1", "Answer 1", "Question 2", "Answer 2", "Question 3"]
    expect(calls.nth(3).locator(".prompt .said")).to_contain_text(sent)
    expect(calls.nth(3).locator(".prompt .said")).to_have_count(6)
    unfold(page)
    expect(calls.nth(3)).to_contain_text("Looks an order up")
    expect(calls.nth(3)).to_contain_text('{"temperature": 0.2}')
    expect(calls.nth(0)).to_contain_text("Think first")
    expect(calls.nth(4)).to_contain_text("the whole prompt was not recorded")


PAYING = """
import plurai
from loop import converse

@plurai.mock("pay")
def handler(amount):
    return 100 / amount

@plurai.mock_wrap
def pay(amount): ...

def invoke_agent(payload):
    messages = [{"role": "system", "content": "Pay promptly."}, *payload["messages"]]
    return converse(messages, ["pay"], lambda _, args: pay(**args))
"""


@pytest.mark.heavy
def test_a_real_run_shows_its_watched_prompts_and_whose_each_fault_is(visit):
    scenarios = [scenario(name, [name]) for name in ("fine", "broken")]
    scenarios.append(scenario("limited", ["fine"], inject=[{"model": 429}]))
    scripts = {"fine": [asks("pay", amount=4), "Paid."], "broken": [asks("pay", amount=0), "No."]}
    bench = write_bench("bench", PAYING, scenarios, files={"loop.py": LOOP})
    with ModelServer(by_first_words(scripts)) as server:
        page = visit(reported(run_bench(bench, env={"MODEL_URL": server.url}).folder))
    expect(page.locator("#pane h2")).to_have_text("limited")
    expect(page.locator(".entry.model.is-injected")).to_contain_text("429")
    expect(page.locator(".standing")).to_contain_text("The agent's failure")

    page.keyboard.press("j")
    expect(page.locator(".entry.tool.is-warn")).to_contain_text("ZeroDivisionError")
    expect(page.locator(".entry.is-bad")).to_have_count(0)

    page.keyboard.press("j")
    kinds = [re.compile(kind) for kind in ("user", "model", "tool", "model", "agent")]
    expect(page.locator(".entry")).to_have_class(kinds)
    last = page.locator(".entry.model").last
    assert re.fullmatch(r"Model call \S+ · [\d.]+ m?s · 11 tokens in, 7 out, \$.*", words(last))
    last.locator("summary").click()
    expect(last.locator(".prompt .label")).to_have_text(["system", "user", "assistant", "tool"])
    expect(last.locator(".prompt .said")).to_have_text(["Pay promptly.", "fine", "25.0"])


def test_marking_keeps_every_character_and_leaves_only_what_both_values_share(visit):
    dice = random.Random(4)
    pieces = ["a", "word", " ", '"', "\\", "😀", "😁", "é", "12", ", ", "x" * 25, "\n"]
    differences = []
    for _ in range(150):
        base = dice.choices(pieces, k=dice.randint(0, 60))
        edited = [dice.choice(["", *pieces]) if dice.random() < 0.1 else each for each in base]
        differences.append({"path": "p", "expected": "".join(base), "actual": "".join(edited)})
    page = visit(reported(write_run("run", {"s": [failed_with(*differences)]})))
    unfold(page)
    drawn = page.evaluate("""() => {
        for (const button of document.querySelectorAll(".compared button")) button.click();
        return [...document.querySelectorAll(".compared")].map((value) => [
            value.textContent,
            [...value.querySelectorAll(".equal")].map((part) => part.textContent).join(""),
            [...value.children].every((part) => part.textContent.isWellFormed()),
        ]);
    }""")
    for difference, expected, actual in zip(differences, drawn[::2], drawn[1::2], strict=True):
        assert json.loads(expected[0]) == difference["expected"]
        assert json.loads(actual[0]) == difference["actual"]
        for (_, unmarked, _), (other, _, _) in ((expected, actual), (actual, expected)):
            remaining = iter(other)
            assert all(character in remaining for character in unmarked)
        assert expected[2] and actual[2]


def test_the_page_grows_only_as_fast_as_the_conversation():
    def size(turns):
        events = [turn(index=n, model_calls=[c]) for n, c in enumerate(watched_calls(turns), 1)]
        page = reported(write_run(f"run{turns}", {"s": [attempt("passed", *events)]})).read_text()
        (chunk,) = re.findall('class="chunk">(.*)</script>', page)
        return len(gzip.decompress(base64.b64decode(chunk)))

    assert size(200) < 4.1 * size(50)


@pytest.mark.parametrize(
    ("comment", "read"),
    [
        ("a.b: expected 1, got 2; and 3 more", ([("a.b", "1", "2")], "3")),
        ("expected a, then b; got b, a", ([("", "a, then b", "b, a")], "")),
        ('x: expected "I, got it", got 2', None),
        ("The agent was rude.", None),
        ("", None),
    ],
)
def test_a_comment_of_the_first_release_is_split_only_where_that_is_certain(comment, read):
    assert read_comment(comment) == read
