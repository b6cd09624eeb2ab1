"""An agent that now and then crashes, hangs, or leaves a process and a file behind."""

import os
import signal
import subprocess
import tempfile
import time

import plurai


def invoke_agent(payload, config):
    number = int(config["configurable"]["scenario_id"][1:])
    key = payload["messages"][0]["content"].split()[-1]
    plurai.world_state.apply({key: {"note": "open"}})
    if key == "o2":
        if number % 10 == 0:
            tempfile.mkdtemp()
            subprocess.Popen(["sleep", "3600"], start_new_session=number % 100 == 0)
        if number % 50 == 0:
            os._exit(3)
        if number % 50 == 25:
            os.kill(os.getpid(), signal.SIGSEGV)
        if number % 500 == 1:
            time.sleep(3600)
    return "noted"
