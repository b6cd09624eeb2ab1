"""Isolation, the forking template and the child's surroundings."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.benches import is_running, run_bench, scenario, write_bench

THREE = [scenario(name) for name in "abc"]


def replies(run):
    return [run.transcript(name)["turns"][0]["reply"] for name in "abc"]


def run_three(harness, *flags, env=None, **bench):
    return run_bench(write_bench("b", harness, THREE, **bench), "--concurrency", 1, *flags, env=env)


@pytest.mark.parametrize(("isolation", "counts"), [("fresh", "111"), ("reuse", "123")])
def test_modules_are_fresh_unless_reused_and_the_world_always_is(isolation, counts):
    harness = """
        import plurai, counter
        def invoke_agent(payload):
            counter.calls += 1
            seen = plurai.world_state.get_entity("w")["n"]
            plurai.world_state.apply({"w": {"n": seen + 1}})
            return f"{counter.calls}:{seen}"
    """
    world = {"w": {"_entity_type": "t", "n": 0}}
    run = run_three(
        harness, "--isolation", isolation, files={"counter.py": "calls = 0"}, world=world
    )
    assert replies(run) == [f"{count}:0" for count in counts]


def test_trials_and_scenarios_run_side_by_side():
    harness = """
        import os, pathlib, time
        def invoke_agent(payload):
            pathlib.Path(f"{os.getpid()}.here").touch()
            while len(list(pathlib.Path().glob("*.here"))) < 6:
                time.sleep(0.01)
            return "met"
    """
    run = run_bench(write_bench("b", harness, THREE), "--concurrency", 3, "--trials", 2)
    assert run.summary["counts"]["passed"] == 6


PRELOAD_PROBE = """
import os, sys
preloaded = "numpy" in sys.modules
{setup}
import numpy.random
def invoke_agent(payload):
    return f"{{preloaded}} {{{reply}}}"
"""


def test_libraries_are_preloaded_and_numpy_is_reseeded():
    harness = PRELOAD_PROBE.format(
        setup="os.environ['UNRELATED'] = '1'", reply="numpy.random.rand()"
    )
    flags, numbers = zip(*(reply.split() for reply in replies(run_three(harness))), strict=True)
    assert flags == ("False", "True", "True")
    assert len(set(numbers)) == 3


def test_an_empty_preload_list_turns_it_off():
    run = run_three(PRELOAD_PROBE.format(setup="", reply="0"), config={"preload": []})
    assert replies(run) == ["False 0"] * 3


def test_a_users_module_is_never_mistaken_for_a_tested_library():
    harness = PRELOAD_PROBE.format(setup="import langchain_mine", reply="langchain_mine.pid")
    run = run_three(harness, files={"langchain_mine.py": "import os; pid = os.getpid()"})
    assert len({reply.split()[1] for reply in replies(run)}) == 3


@pytest.mark.parametrize(
    ("setup", "library", "reason"),
    [
        ("os.environ['LIMIT'] = 'mine'", "import os; value = os.getenv('LIMIT')", "reads LIMIT"),
        (
            "os.environ['LIMIT'] = 'mine'",
            "import os; value = dict(os.environ).get('LIMIT')",
            "LIMIT",
        ),
        (
            "import types; sys.modules['database'] = types.SimpleNamespace(value='mine')",
            "from database import value",
            "imports database, which the harness replaces",
        ),
        (
            "",
            "import threading, time; value = 'mine'\n"
            "threading.Thread(target=time.sleep, args=(600,), daemon=True).start()",
            "starts a thread",
        ),
        (
            "",
            "import plurai; plurai.mock('look')(lambda: 1); value = 'mine'",
            "registers mocks",
        ),
    ],
)
def test_nothing_is_preloaded_where_that_would_change_the_harness(setup, library, reason):
    harness = PRELOAD_PROBE.format(setup=f"{setup}\nimport library", reply="library.value")
    files = {"library.py": library, "database.py": "value = 'real'"}
    run = run_three(harness, files=files, config={"preload": ["library", "numpy"]})
    assert replies(run) == ["False mine"] * 3
    assert "Nothing is preloaded" in run.output
    assert reason in run.output


def test_langgraph_is_preloaded_even_when_the_harness_loads_a_key():
    harness = """
        import os, sys
        preloaded = "langgraph.graph" in sys.modules
        os.environ["OPENAI_API_KEY"] = "loaded-from-a-dotenv-file"
        import langgraph.graph, langchain_openai
        def invoke_agent(payload): return f"{preloaded} {os.environ['OPENAI_API_KEY']}"
    """
    assert replies(run_three(harness)) == ["False [redacted]", "True [redacted]", "True [redacted]"]


@pytest.mark.parametrize("tracing", [False, True])
def test_the_child_gets_none_of_our_settings_and_vendor_tracing_only_if_asked(tracing):
    harness = """
        import os
        os.environ["LANGCHAIN_TRACING_V2"] = "true"
        NAMES = "LANGFUSE__SECRET_KEY JUDGE__MODEL MINE LANGSMITH_TRACING LANGCHAIN_TRACING_V2"
        def invoke_agent(payload): return " ".join(os.getenv(name, "-") for name in NAMES.split())
    """
    env = {
        "LANGFUSE__SECRET_KEY": "zq",
        "JUDGE__MODEL": "a/b",
        "MINE": "1",
        "LANGSMITH_TRACING": "true",
    }
    run = run_three(harness, env=env, config={"agent": {"tracing": tracing}})
    switch = json.dumps(tracing)
    assert replies(run) == [f"- - 1 {switch} {switch}"] * 3


def test_the_bench_its_parent_and_the_working_directory_are_importable():
    harness = "import near, above, here\ndef invoke_agent(payload): return 'found'"
    bench = write_bench("project/my bench", harness, files={"near.py": "", "../above.py": ""})
    Path("here.py").touch()
    assert run_bench(bench).code == 0


def test_a_trial_leaves_no_process_or_temporary_file_and_its_clean_ups_run():
    harness = """
        import atexit, os, pathlib, subprocess, tempfile
        atexit.register(pathlib.Path("cleaned").touch)
        def invoke_agent(payload):
            in_group, detached = (
                subprocess.Popen(["sleep", "600"], start_new_session=new) for new in (False, True)
            )
            return f"{in_group.pid} {detached.pid} {tempfile.mkdtemp()}"
    """
    for reply in replies(run_three(harness)):
        *pids, folder = reply.split()
        assert not any(map(is_running, pids))
        assert not Path(folder).exists()
    assert Path("cleaned").exists()


def test_the_child_module_imports_the_harness_and_keeps_stdout_for_the_channel():
    harness = """
        import sys
        print("noise", __name__, [m for m in ("pydantic", "asyncio", "httpx2") if m in sys.modules])
        def invoke_agent(payload): return "hi"
    """
    command = [sys.executable, "-m", "plurai.child", write_bench("b", harness) / "simulate.py"]
    done = subprocess.run(command, input="", capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "noise simulate []\n")
    assert json.loads(done.stdout)["op"] == "done"


def test_too_low_a_descriptor_limit_is_refused_with_its_remedy():
    bench = write_bench("b", "def invoke_agent(payload): return 'hi'")
    script = 'ulimit -n 128; exec "$0" -c "from plurai_observability.cli import main; main()" "$@"'
    command = ["sh", "-c", script, sys.executable, "run", bench, "--trials", "100"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 2
    assert "ulimit -n" in done.stderr


def test_a_forked_child_imports_nothing_to_play_a_plain_turn():
    harness = """
        import sys
        import plurai

        def invoke_agent(payload):
            before = set(sys.modules)
            plurai.world_state.query("order"), plurai.get_simulation_context()
            return repr(set(sys.modules) - before)
    """
    assert replies(run_three(harness))[1:] == ["set()", "set()"]


def test_what_a_library_imports_only_in_a_turn_is_preloaded_too():
    harness = """
        import sys
        preloaded = "numpy.polynomial" in sys.modules
        import numpy
        def invoke_agent(payload):
            import numpy.polynomial
            return str(preloaded)
    """
    assert replies(run_three(harness)) == ["False", "True", "True"]


@pytest.mark.parametrize("build", ["ssl.create_default_context", "httpx2.create_ssl_context"])
def test_a_tls_context_is_built_ahead_and_never_shared(build, monkeypatch):
    for name in ("SSL_CERT_FILE", "SSL_CERT_DIR"):
        monkeypatch.delenv(name, raising=False)
    harness = """
        import ssl, httpx2
        built = []
        new = ssl.SSLContext.__new__
        ssl.SSLContext.__new__ = lambda *args: (built.append(1), new(*args))[1]
        def invoke_agent(payload):
            first, second = BUILD(), BUILD()
            checks = first.check_hostname and first.verify_mode == ssl.CERT_REQUIRED
            first.check_hostname = False
            return f"{len(built)} {checks} {second.check_hostname}"
    """.replace("BUILD", build)
    assert replies(run_three(harness)) == ["2 True True", "0 True True", "0 True True"]


def test_a_model_that_a_library_builds_at_first_use_is_built_ahead():
    harness = """
        from library import Order, Unused
        ready = Order.__pydantic_complete__, Unused.__pydantic_complete__
        def invoke_agent(payload):
            return f"{ready} {Order(total='4').total}"
    """
    library = """
        import pydantic
        class Order(pydantic.BaseModel, defer_build=True):
            total: int
        class Unused(Order): ...
    """
    run = run_three(
        harness, files={"library.py": library}, config={"preload": ["library", "pydantic"]}
    )
    assert replies(run) == ["(False, False) 4", "(True, False) 4", "(True, False) 4"]
