"""Times the HTML report at 10,000 trials, made by repeating the scenarios of a finished run.

python benchmarks/report_page.py RUN
"""

import math
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from playwright.sync_api import sync_playwright

from plurai_observability.records.redaction import Redactor
from plurai_observability.store.reader import RunStore
from plurai_observability.store.writer import RunWriter, create_run

TRIALS = 10_000
REPEATS = 5
ACTIONS = {
    "filter by outcome": "document.querySelectorAll('.chip')[1 + repeat % 2]?.click()",
    "search": "type(['fail', 'pass'][repeat % 2])",
    "open a trial": """{
        const before = pane.firstChild;
        document.querySelectorAll('#rows .name')[10 + repeat * 10].click();
        await until(() => pane.firstChild !== before);
    }""",
    "search conversations": """{
        document.getElementById('deep').checked = true;
        type('no such phrase');
        await until(() => !document.getElementById('count').textContent.includes('searching'));
    }""",
}
TIMED = """async (repeat) => {
    const pane = document.getElementById('pane'), box = document.getElementById('search');
    const frame = () => new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
    const until = async (holds) => { while (!holds()) await frame(); };
    const type = (text) => { box.value = text; box.dispatchEvent(new Event('input')); };
    const began = performance.now();
    ACTION;
    await frame();
    return performance.now() - began;
}"""


def enlarge(source: Path, folder: Path) -> None:
    with RunStore(source) as store:
        trials = [store.trial(row.id) for row in store.rows()]
        copies = range(math.ceil(TRIALS / len(trials)))
        items = [
            replace(item, scenario_id=f"{item.scenario_id}-{copy}")
            for copy in copies
            for item in store.items()
        ]
        create_run(folder, store.info, items[: TRIALS // store.info.trials], Redactor())
    with RunStore(folder) as store:
        writer = RunWriter(store, Redactor())
        for number in range(store.planned_trials()):
            copy, place = divmod(number, len(trials))
            trial = trials[place]
            name = f"{trial.start.scenario_id}-{copy}"
            opened = writer.prepare_run(replace(trial.start, scenario_id=name))
            for event in trial.events:
                writer.record(opened, event)
            writer.finish_run(opened, trial.result)
        writer.commit()


def time_page(path: Path) -> None:
    with sync_playwright() as playwright:
        offline = ["--host-resolver-rules=MAP * ~NOTFOUND"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=offline)
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        page.set_default_timeout(300_000)
        openings = []
        for _ in range(REPEATS):
            page.goto(path.as_uri())
            page.wait_for_selector(".pane-body")
            openings.append(page.evaluate("performance.now()"))
        print(f"open: {statistics.median(openings):,.0f} ms")
        for name, action in ACTIONS.items():
            # The last action's filter may have left no row.
            page.goto(path.as_uri())
            page.wait_for_selector(".pane-body")
            times = [page.evaluate(TIMED.replace("ACTION", action), n) for n in range(REPEATS)]
            print(f"{name}: {statistics.median(times):,.0f} ms (first: {times[0]:,.0f} ms)")


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "run")
        enlarge(Path(sys.argv[1]), folder)
        plurai = Path(sys.executable).with_name("plurai")
        subprocess.run([plurai, "report", folder], check=True, capture_output=True)
        page = folder / "report.html"
        seconds = os.times().children_user + os.times().children_system
        print(f"write: {seconds:.1f} s of CPU, {page.stat().st_size / 1e6:.1f} MB")
        time_page(page)


if __name__ == "__main__":
    main()
