"""The report and the comparison in a real browser."""

import pytest
from playwright.sync_api import expect

from plurai_observability.cli.report import report
from plurai_observability.records.events import AgentSpan, FaultEvent, ModelCall, ToolEvent
from plurai_observability.records.trials import Verdict
from plurai_observability.reports.page.trials import findings
from plurai_observability.store.ledger import Entry, Ledger
from plurai_observability.store.reader import RunStore
from tests.reports.runs import HOSTILE, HOSTILE_SHOWN, attempt, lettered, turn, write_run
from tests.support import EXAMPLES
from tests.support.benches import plurai, run_bench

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
    plurai("compare", folder, folder, "--html", "compared.html")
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
    old = run_bench(desk, "--tag", "faults", out="old")
    new = run_bench(desk, "--tag", "faults", out="new", env={"SUPPORT_DESK_BUG": "1"})
    assert plurai("compare", old.folder, new.folder, "--html", "c.html").returncode == 1
    assert plurai("report", "new").stdout == "Report: new/report.html\n"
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
    plurai("compare", old, new, "--html", "c.html")
    page = visit("c.html")
    expect(page.locator(".standing .badge")).to_have_text(["failed", "passed"])
    page.keyboard.press("Shift+ArrowRight")
    expect(page.locator(".standing .badge")).to_have_text(["passed", "passed"])
    for name, reply in (("added", "Reply F"), ("gone", "Reply P")):
        page.keyboard.press("j")
        expect(page.locator("#pane h2")).to_have_text(name)
        expect(page.locator(".entry.agent")).to_contain_text(reply)


@pytest.mark.parametrize(
    ("comment", "parts"),
    [
        ("a.b: expected 1, got 2; and 3 more", [("a.b", "1", "2"), "and 3 more"]),
        ("expected a, then b; got b, a", [("", "a, then b", "b, a")]),
        ('x: expected "I, got it", got 2', ['x: expected "I, got it", got 2']),
        ("The agent was rude.", ["The agent was rude."]),
        ("", []),
    ],
)
def test_a_comment_is_split_only_where_that_is_certain(comment, parts):
    assert findings(comment) == parts
