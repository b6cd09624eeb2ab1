"""JUnit XML: the agent's failures are failures, and trials that were not scored are errors."""

import re
from collections import defaultdict
from datetime import UTC, datetime
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from plurai_observability.records.trials import AGENT_FAILURES
from plurai_observability.reports.plain import trial_text
from plurai_observability.reports.text import one_line, printable, rerun_command, resume_command
from plurai_observability.store.reader import RunStore, TrialRow
from plurai_observability.store.summary import RunSummary

# The only characters that XML forbids and `printable` lets through.
_NOT_XML = re.compile("[\ufffe\uffff]")


def junit_xml(summary: RunSummary) -> str:
    """A suite for each scenario set, and a case for each planned trial."""
    root = Element("testsuites", name="plurai")
    with RunStore(summary.folder) as store:
        root.extend(_suites(store, summary))
    for group in (root, *root):
        _count(group)
    indent(root)
    xml = _NOT_XML.sub(lambda found: ascii(found[0])[1:-1], tostring(root, encoding="unicode"))
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{xml}\n'


def _suites(store: RunStore, summary: RunSummary) -> list[Element]:
    info = store.info
    rows = {(row.scenario_id, row.trial): row for row in store.rows()}
    urls = {(trial.scenario_id, trial.trial): trial.trace_url for trial in summary.trials}
    began = datetime.fromtimestamp(info.started_at, UTC).strftime("%Y-%m-%dT%H:%M:%S")
    agent = f" ({info.options['agent']})" if "agent" in info.options else ""
    played: dict[str, list[int]] = defaultdict(list)
    for scenario_id, number in rows:
        played[scenario_id].append(number)
    suites: dict[str, Element] = {}
    for item in store.items():
        suite = printable(item.set_id + agent)
        if suite not in suites:
            suites[suite] = Element("testsuite", name=suite, timestamp=began)
        numbers = range(1, info.trials + 1) if info.planned else played[item.scenario_id]
        for number in numbers:
            name = printable(item.scenario_id) + f" [trial {number}]" * (numbers[-1] > 1)
            case = SubElement(suites[suite], "testcase", classname=suite, name=name, time="0")
            key = (item.scenario_id, number)
            if key in rows:
                _describe(case, store, rows[key], urls.get(key))
            else:
                error = SubElement(case, "error", type="not_played", message="The run stopped.")
                error.text = resume_command(store)
    return list(suites.values())


def _describe(case: Element, store: RunStore, row: TrialRow, url: str | None) -> None:
    trial = store.trial(row.id)
    case.set("time", f"{trial.result.ended_at - trial.start.started_at:.3f}")
    if row.status != "passed":
        kind = "failure" if row.status in AGENT_FAILURES else "error"
        problem = SubElement(case, kind, type=row.status, message=one_line(trial.result.reason))
        rerun = rerun_command(store.info, row.scenario_id, row.trial)
        problem.text = f"{trial_text(trial)}\n\nrerun: {rerun}"
    if url:
        SubElement(case, "system-out").text = f"trace: {printable(url)}"


def _count(group: Element) -> None:
    for name, tag in (("tests", "testcase"), ("failures", "failure"), ("errors", "error")):
        group.set(name, str(len(group.findall(f".//{tag}"))))
    group.set("time", f"{sum(float(case.attrib['time']) for case in group.iter('testcase')):.3f}")
