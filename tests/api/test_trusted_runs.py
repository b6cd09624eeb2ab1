"""Through real children: late secrets, one agent for a run, and trials that come from results."""

import json
import os
import pty
import signal
import subprocess
from pathlib import Path

import pytest

from plurai_observability.api.run import Run, run_bench
from plurai_observability.runner.options import NothingFailed, RunOptions
from plurai_observability.runner.progress import RunObserver
from plurai_observability.runner.trials import TrialSpec
from plurai_observability.settings.settings import Settings
from plurai_observability.store.reader import RunStore
from plurai_observability.store.summary import summarize
from plurai_observability.util.errors import UsageError
from tests.support.benches import PLURAI, plurai, scenario, wait_until, write_bench

SAYS_OK = [{"name": "ok", "reply_contains": "ok"}]
ECHO = "def invoke_agent(payload): return payload['messages'][0]['content']"
READS_LATE = """
import pathlib
HERE = pathlib.Path(__file__).parent

def invoke_agent(payload):
    import late
    notes = HERE / "notes.json"
    notes.write_text(notes.read_text() + " ")
    for name in (".prompts/system", ".cache/seen", "shop_token"):
        (HERE / name).read_text()
    return late.WORD + (HERE / "prompt.md").read_text() + (HERE / "app.env").read_text()
"""
FILES = {
    "late.py": "WORD = 'ok'",
    "prompt.md": "Be brief.",
    ".prompts/system": "Be kind.",
    ".cache/seen": "1",
    "shop_token": "p7Hq2Zx9Lm4W",
    "notes.json": "{}",
    "app.env": "CHAT_MODEL=small\nSHOP_TOKEN=k3J9x7Qm2LwZ",
}


def test_keys_that_only_the_child_ever_sees_are_redacted():
    harness = """
        import os
        from pydantic_settings import BaseSettings

        class Keys(BaseSettings, env_file="config/prod.conf", secrets_dir="mounted"):
            shop_api_key: str
            db_password: str

        def invoke_agent(payload):
            os.environ["LATE_TOKEN"] = late = "Zq81" + "LEAKm3Xw"
            del os.environ["LATE_TOKEN"]
            keys = Keys()
            print(late)
            return f"{late} {keys.shop_api_key} {keys.db_password}"
    """
    bench = write_bench("bench", harness)
    for name, text in {
        "config/prod.conf": 'SHOP_API_KEY="u7LEAKr2Vb9c"',
        "mounted/db_password": "p4LEAKs8Tn\n",
    }.items():
        Path(name).parent.mkdir()
        Path(name).write_text(text)
    run_bench(bench, out="out")
    turn = json.loads(Path("out/trials/s1/1/transcript.json").read_text())["turns"][0]
    assert turn["reply"] == "[redacted] [redacted] [redacted]"
    assert not any(b"LEAK" in f.read_bytes() for f in Path("out").rglob("*") if f.is_file())


def test_resume_refuses_another_agent_but_not_a_new_key_or_the_agents_own_notes(monkeypatch):
    bench = write_bench("bench", READS_LATE, files=FILES)
    monkeypatch.setenv("AGENT_MODEL", "small")
    run_bench(bench, out="out")
    for name, text in [
        ("late.py", "WORD = 'no'"),
        ("prompt.md", "Ramble."),
        (".prompts/system", "Be curt."),
        ("app.env", "CHAT_MODEL=big"),
    ]:
        (bench / name).write_text(text)
        with pytest.raises(UsageError, match=f"since this run began: the file {name}"):
            run_bench(out="out", resume=True)
        (bench / name).write_text(FILES[name])
    monkeypatch.setenv("AGENT_MODEL", "big")
    with pytest.raises(UsageError, match=r"AGENT_MODEL \(it was small\)"):
        run_bench(out="out", resume=True)
    monkeypatch.setenv("AGENT_MODEL", "small")
    (bench / "app.env").write_text("CHAT_MODEL=small\nSHOP_TOKEN=n3wK3y8Hs1Pq")
    (bench / "notes.json").write_text("[]")
    (bench / ".cache/seen").write_text("2")
    (bench / "shop_token").write_text("r5Tn8Vb3Kc6Y")
    assert run_bench(out="out", resume=True).complete


@pytest.mark.parametrize(
    ("name", "text"), [("late.py", "WORD = 'no!'"), (".prompts/system", "Ramble.")]
)
def test_a_file_that_is_saved_in_mid_run_stops_the_run(name, text):
    bench = write_bench("bench", READS_LATE, [scenario(id) for id in "abc"], files=FILES)

    class Editor(RunObserver):
        def trial_finished(self, start, status):
            if start.scenario_id == "b":
                (bench / name).write_text(text)

    outcome = Run(
        RunOptions(path=bench, out=Path("out"), concurrency=1), Settings(), Editor()
    ).execute()
    assert [trial.scenario_id for trial in outcome.summary.trials] == ["a", "b"]
    assert f"changed while the run was playing: {name}" in outcome.stopped_by
    (bench / name).write_text(FILES[name])
    assert run_bench(out="out", resume=True).counts["passed"] == 3


def test_watching_files_changes_nothing_for_an_agent_that_keeps_its_own():
    harness = """
        import os, pickle, shutil, subprocess, tempfile, traceback

        class Store:
            opener = open

        def invoke_agent(payload):
            for name in ("swapped.json", "appended.txt"):
                with Store().opener(name) as file:
                    file.read()
            with tempfile.NamedTemporaryFile("w", dir=".", delete=False) as draft:
                draft.write(os.urandom(8).hex())
            os.replace(draft.name, "swapped.json")
            subprocess.run("echo more >> appended.txt", shell=True, check=True)
            shutil.rmtree(tempfile.mkdtemp())
            assert pickle.loads(pickle.dumps(open)) is open
            try:
                open("missing.txt")
            except FileNotFoundError as error:
                return f"{len(traceback.extract_tb(error.__traceback__))} frame"
    """
    one_frame = [{"name": "plain traceback", "reply_contains": "1 frame"}]
    bench = write_bench("bench", harness, [scenario(id, evals=one_frame) for id in "abc"])
    Path("swapped.json").touch()
    Path("appended.txt").touch()
    assert run_bench(bench, out="out", concurrency=1).counts["passed"] == 3
    assert run_bench(out="out", resume=True).complete


def test_a_bench_keeps_the_fingerprint_that_the_first_release_gave_it():
    """Otherwise no run that it left unfinished could be resumed."""
    config = {"redact": ["x{9}"], "tools": {"look": {"descriptor": {"description": "Looks."}}}}
    harness = (
        "import plurai\n@plurai.mock('look')\ndef look(): ...\nlook = plurai.mock_wrap(look)\n"
        + ECHO
    )
    inject = [{"tool": "look", "error": "down"}]
    run_bench(write_bench("bench", harness, [scenario(inject=inject)], config=config), out="out")
    with RunStore(Path("out")) as store:
        assert list(store.info.fingerprint.values())[:2] == [
            "17e239219b0d43dfcf7e2dca10182ccf5868da0aee58fa6d4da498fb926d9a60",
            "fbd7c9e42e152b6cb19402e5160ba990",
        ]


def test_failed_leaves_out_a_scenario_that_has_been_deleted():
    scenarios = [scenario(word, [word], SAYS_OK) for word in ("no", "gone")]
    run_bench(write_bench("bench", ECHO, scenarios), out="first")
    Path("bench/scenarios/main.json").write_text(json.dumps({"scenarios": scenarios[:1]}))
    assert [t.scenario_id for t in run_bench(failed="first", out="again").trials] == ["no"]
    assert len(run_bench(out="again", resume=True).trials) == 1


def test_failed_plays_only_what_did_not_pass_and_resume_keeps_max_cost():
    scenarios = [scenario(word, [word], SAYS_OK) for word in ("ok", "no")]
    bench = write_bench("bench", '"""A benchmark of sorts."""\n' + ECHO, scenarios)
    run_bench(bench / "simulate.py", out="first", max_cost=2)
    assert [trial.scenario_id for trial in run_bench(failed="first").trials] == ["no"]
    with pytest.raises(NothingFailed):
        run_bench(failed="first", scenario_ids="ok")
    for given, kept in [(None, 2), (3, 3), (None, 3)]:
        run_bench(out="first", resume=True, max_cost=given)
        with RunStore(Path("first")) as store:
            assert (store.info.kind, store.info.options["max_cost"]) == ("bench", kept)
    assert "[2/2] failed no" in plurai("rescore", "first").stdout


def test_a_source_can_answer_a_pass_with_a_variant():
    harness = """
        import plurai
        def look(): return "ok"
        look = plurai.mock_wrap(plurai.mock("look")(look))
        def invoke_agent(payload): return look()
    """

    class BreakWhatPasses:
        def __init__(self, player, store):
            self.waiting = [TrialSpec(player.items[0], trial=4)]

        async def next_trials(self):
            return [self.waiting.pop()] if self.waiting else None

        def trial_ended(self, spec, trial):
            if trial.result.status == "passed":
                fault = {"tool": "look", "error": "down"}
                self.waiting.append(TrialSpec(spec.item, inject=[fault], variant="look/down"))

    options = RunOptions(path=write_bench("bench", harness, [scenario("a"), scenario("b")]))
    summary = Run(options, Settings(), RunObserver(), source=BreakWhatPasses).execute().summary
    played = [(trial.scenario_id, trial.trial, trial.status) for trial in summary.trials]
    assert played == [("a", 4, "passed"), ("a~look/down", 1, "agent_raised")]
    assert (summary.folder / summary.trials[1].transcript).is_file()
    with RunStore(summary.folder) as store:
        assert (summarize(store).complete, store.planned_trials()) == (True, 2)
    with pytest.raises(UsageError, match="cannot be resumed"):
        run_bench(out=summary.folder, resume=True)


def test_a_tools_words_about_a_full_disk_do_not_stop_the_run():
    harness = """
        import plurai
        def save():
            raise plurai.MockToolError("OSError: [Errno 28] No space left on device")
        save = plurai.mock_wrap(plurai.mock("save")(save))
        def invoke_agent(payload):
            return save() if payload["messages"][0]["content"] == "save" else "ok"
    """
    summary = run_bench(write_bench("bench", harness, [scenario("a", ["save"]), scenario("b")]))
    assert [trial.status for trial in summary.trials] == ["agent_raised", "passed"]


def test_require_delivery_without_a_sink_is_refused():
    options = RunOptions(path=write_bench("bench", ECHO), require_delivery=True)
    with pytest.raises(UsageError, match="no sink is enabled"):
        Run(options, Settings(), RunObserver()).execute()
    assert not Path("runs").exists()


@pytest.mark.parametrize("kind", ["pipe", "terminal"])
def test_losing_the_output_ends_the_run_as_an_interruption(kind):
    harness = """
        import os, time
        def invoke_agent(payload):
            open("playing", "w").close()
            while not os.path.exists(payload["messages"][0]["content"]):
                time.sleep(0.02)
            return "ok"
    """
    bench = write_bench("bench", harness, [scenario("a", ["go"]), scenario("b", ["never"])])
    reader, writer = os.pipe() if kind == "pipe" else pty.openpty()
    runner = subprocess.Popen(
        [PLURAI, "run", bench, "--out", "out", "--junit", "junit.xml"],
        stdout=writer,
        stderr=writer,
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),
    )
    os.close(writer)
    wait_until(Path("playing").exists)
    os.close(reader)
    if kind == "pipe":
        Path("go").touch()
    else:
        runner.send_signal(signal.SIGHUP)
    assert runner.wait() == 130
    assert not json.loads(Path("out/summary.json").read_text())["complete"]
    assert Path("junit.xml").exists()
