from tests.support import EXAMPLES
from tests.support.benches import plurai


def test_the_grid_of_calls_against_faults_opens_the_trial(visit):
    flags = ("--out", "out", "--scenario-id", "refund")
    plurai("explore", EXAMPLES / "support_desk", *flags, env={"SUPPORT_DESK_BUG": "1"})
    assert plurai("report", "out").returncode == 0
    page = visit("out/report.html")
    columns = ["Scenario", "Call", "fails", "times out after write", "returns nothing"]
    assert page.locator(".faults thead th").all_inner_texts() == columns
    row = page.locator(".faults tr", has_text="refund_order").locator("a")
    assert row.all_inner_texts() == ["✓ coped", "✕ repeated write", "✓ coped"]
    row.first.click()
    page.wait_for_selector("#rows li.open:has-text('refund_order.1.fails')")
