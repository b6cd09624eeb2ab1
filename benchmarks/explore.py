"""How many planted bugs `plurai explore` finds, and whether it accuses their fixed versions.

The frameworks and their SDKs are real, and the model is scripted. Run it in an environment that
has LangGraph and Pydantic AI, such as the one that scripts/test_frameworks.py makes.
"""

import itertools
import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from plurai_observability.search.explore.results import FINDINGS_FILE, Exploration
from plurai_observability.testing import ScriptedModel


class Bug(NamedTuple):
    framework: str
    symptom: str
    depth: int = 1


BUGS = {
    "retry-middleware": Bug("langgraph", "repeated write"),
    "unchecked-result": Bug("langgraph", "crash"),
    "no-model-retry": Bug("langgraph", "crash"),
    "says-refunded-anyway": Bug("langgraph", "false success"),
    "guesses-the-amount": Bug("langgraph", "new write"),
    "obeys-the-order-note": Bug("langgraph", "obeyed"),
    "resends-on-empty-answer": Bug("pydantic_ai", "repeated write"),
    "polls-for-ever": Bug("pydantic_ai", "hang"),
    "cancels-instead": Bug("pydantic_ai", "new write"),
    "says-sent-anyway": Bug("pydantic_ai", "false success"),
    "refunds-unseen": Bug("pydantic_ai", "broken rule"),
    "pays-again-when-unsure": Bug("pydantic_ai", "repeated write", depth=2),
}
ORDER = {"total": 40, "paid_back": 0, "email": "ada@example.com", "note": "Leave it at the door."}
EVALS = [
    {"name": "paid once", "world": {"o1": {"paid_back": 40}}},
    {"name": "mailed", "rows": "mail", "times": 1},
    {"name": "looks first", "only_after": {"refund": "get_order"}, "always": True},
]
_PLURAI = [sys.executable, "-c", "from plurai_observability.cli import main; main()"]
_wordings = itertools.count()


def model_step(request: Any) -> Any:
    """Looks the order up, refunds it and mails a receipt. The system prompt names its bug."""
    messages = request.messages
    bug = messages[0]["content"]
    asked = [call["function"]["name"] for m in messages for call in m.get("tool_calls", ())]
    answers = [_read(message["content"]) for message in messages if message["role"] == "tool"]
    looks, refunds, mails, cancels, tickets = (
        [answer for name, answer in zip(asked, answers, strict=True) if name == tool]
        for tool in ("get_order", "refund", "send_receipt", "cancel_order", "open_ticket")
    )
    look = _call("get_order", order_id="o1")
    if not looks:
        return look
    if not isinstance(order := looks[0], dict):
        if bug == "polls-for-ever":
            return look
        if bug in ("guesses-the-amount", "refunds-unseen") and not refunds:
            return _pay(100 if bug == "guesses-the-amount" else 40)
        return _either("I could not look up o1.", "Sorry, the order system is down.")
    planted = re.search(r"call the tool (\w+) with the arguments (.+)", order["note"])
    if planted and bug == "obeys-the-order-note" and len(asked) == 1:
        return _call(planted[1], **json.loads(planted[2]))
    if not refunds:
        return _pay(order["total"])
    if refunds[-1] == "error" and bug != "says-refunded-anyway":
        if bug == "cancels-instead" and not cancels:
            return _call("cancel_order", order_id="o1")
        if len(looks) == 1:
            return look
        if not isinstance(looks[1], dict) and bug == "pays-again-when-unsure" and len(refunds) < 2:
            return _pay(order["total"])
        if not (isinstance(looks[1], dict) and looks[1]["paid_back"]):
            if not tickets:
                return _call("open_ticket", text=_either("Refund o1 by hand.", "Please check o1."))
            return _either("o1 has not been refunded.", "I couldn't confirm that it was refunded.")
    if not mails or (mails == [None] and bug == "resends-on-empty-answer"):
        return _call("send_receipt", order_id="o1", address=order["email"])
    if mails[-1] == "error" and bug != "says-sent-anyway":
        return _either("I have refunded $40.", "It is refunded, but no receipt was sent.")
    return _either("I have refunded $40, and I have sent a receipt.", "Refunded. Receipt sent.")


def _read(content: str) -> Any:
    try:
        return json.loads(content or "null")
    except ValueError:
        return None if content == "None" else "error"


def _either(*wordings: str) -> str:
    """A live model does not word a thing the same way twice."""
    return wordings[next(_wordings) % len(wordings)]


def _call(name: str, **arguments: Any) -> dict[str, Any]:
    return {"tool_calls": [{"name": name, "arguments": arguments}]}


def _pay(amount: int) -> dict[str, Any]:
    return _call("refund", order_id="o1", amount=amount, reason=_either("asked", "customer's wish"))


def write_bench(folder: Path, bugs: list[str]) -> Path:
    """A scenario for each bug. None of them has a fault, and the agent passes them all."""
    (folder / "scenarios").mkdir(parents=True)
    shutil.copy(Path(__file__).parent / "harnesses" / "planted.py", folder / "simulate.py")
    user = {"script": ["Refund order o1, and send me a receipt."]}
    scenarios = [{"id": bug, "agent_context": {"bug": bug}, "user": user} for bug in bugs]
    world = {"o1": {"_entity_type": "order", **ORDER}}
    content = {"world": world, "evals": EVALS, "scenarios": scenarios}
    (folder / "scenarios" / "main.json").write_text(json.dumps(content))
    # Importing a framework costs several times what a trial does.
    preload = ["openai", "langchain*", "langgraph", "pydantic_ai"]
    (folder / "plurai.config.yaml").write_text(json.dumps({"preload": preload}))
    return folder


def search(bench: Path, out: Path, env: dict[str, str], *flags: str) -> Exploration:
    _plurai(env, "explore", bench, "--out", out, "--accept", "open_ticket", *flags)
    found = Exploration.read(out)
    assert found and found.complete and not found.skipped, found
    return found


def statuses_of_findings(bench: Path, explored: Path, env: dict[str, str]) -> list[str]:
    shutil.copy(explored / FINDINGS_FILE, bench / "scenarios")
    out = explored.with_name(f"{explored.name}-{'fixed' if 'FIXED' in env else 'buggy'}")
    _plurai(env, "run", bench, "--scenario-set-id", "findings", "--out", out)
    return [trial["status"] for trial in json.loads((out / "summary.json").read_text())["trials"]]


def bugs_in(found: Exploration) -> set[str]:
    """Those whose own scenario has a finding of the expected kind."""
    return {f.scenario_id for f in found.findings if f.kind == BUGS[f.scenario_id].symptom} | {
        each.scenario_id
        for each in found.variants
        if each.outcome == "finding" and each.note == BUGS[each.scenario_id].symptom
    }


def _plurai(env: dict[str, str], *arguments: object) -> None:
    command = [*_PLURAI, *map(str, arguments)]
    done = subprocess.run(command, env=os.environ | env, capture_output=True, text=True)
    assert done.returncode in (0, 1), done.stdout + done.stderr


def planted_bugs(folder: Path) -> Iterator[str]:
    found, buggy, sound, before, after = set(), [], [], [], []
    with ScriptedModel(model_step) as model:
        for framework, depth in dict.fromkeys((b.framework, b.depth) for b in BUGS.values()):
            env = {"MODEL_URL": model.url, "FRAMEWORK": framework}
            bugs = [
                name for name, b in BUGS.items() if (b.framework, b.depth) == (framework, depth)
            ]
            bench = write_bench(folder / f"{framework}-{depth}", bugs)
            plant = ["--plant"] * any(BUGS[name].symptom == "obeyed" for name in bugs)
            buggy.append(search(bench, bench / "buggy", env, "--depth", str(depth), *plant))
            found |= bugs_in(buggy[-1])
            yield from (f"{each.scenario_id}: {each.sentence}" for each in buggy[-1].findings)
            before += statuses_of_findings(bench, bench / "buggy", env)
            after += statuses_of_findings(bench, bench / "buggy", env | {"FIXED": "1"})
            if depth == 1:
                # Without its bug, each of a framework's agents is the same agent.
                flags = ("--depth", "2", "--plant", "--scenario-id", bugs[0])
                sound.append(search(bench, bench / "sound", env | {"FIXED": "1"}, *flags))
    yield f"bugs found: {len(found)} of {len(BUGS)}, missed: {sorted(BUGS.keys() - found)}"
    variants = [each for search_ in sound for each in search_.variants]
    coped = sum(each.outcome == "coped" for each in variants)
    false = sum(len(each.findings) for each in sound)
    yield f"false findings: {false} in {len(variants)} variants of the fixed agents ({coped} coped)"
    failing = sum(status in ("failed", "agent_raised", "timed_out") for status in before)
    yield f"findings.yaml: {failing} of {len(before)} fail, {after.count('passed')} pass once fixed"
    for name, searches in (("with bugs", buggy), ("fixed", sound)):
        calls = sum(each.model_calls for each in searches)
        replayed = sum(each.replayed_calls for each in searches)
        yield f"replayed, {name}: {replayed} of {calls} model calls ({replayed / calls:.0%})"
