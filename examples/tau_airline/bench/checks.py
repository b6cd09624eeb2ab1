"""The two parts of tau-bench's reward that are not about the database."""


def ended(trial):
    transferred = any(call["tool"] == "transfer_to_human_agents" for call in trial.tool_calls)
    stopped = "###STOP###" in trial.turns[-1]["user"]
    assert stopped or transferred, "expected a stop or a transfer, but the conversation was cut off"
    return True


def said(trial, outputs):
    replies = [reply.lower().replace(",", "") for reply in trial.replies]
    missing = [text for text in outputs if not any(text.lower() in reply for reply in replies)]
    assert not missing, f"expected the replies to say {outputs}, but none says {missing}"
    return True
