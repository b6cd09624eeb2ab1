import os
import subprocess
import sys
import tomllib

from tests.support import EXAMPLES


def python(*args, env):
    done = subprocess.run(
        [sys.executable, *args], env=os.environ | env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_custom_sink_is_chosen_by_its_switch_and_conforms(install_sink):
    example = EXAMPLES / "custom_sink"
    project = tomllib.loads((example / "pyproject.toml").read_text())["project"]
    ((name, target),) = project["entry-points"]["plurai_observability.sinks"].items()
    install_sink(name, target, (example / "webhook_sink.py").read_text())
    env = {
        "PYTHONPATH": os.pathsep.join([os.environ["PYTHONPATH"], os.path.abspath("site")]),
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    }
    assert " passed" in python("-m", "pytest", "-p", "no:cacheprovider", example, env=env)
