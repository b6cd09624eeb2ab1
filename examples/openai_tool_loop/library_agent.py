"""A library assistant: one loop around the OpenAI SDK. It knows nothing of the bench."""

import json

PROMPT = {"role": "system", "content": "You help a library's members with their loans."}
MAX_STEPS = 6


def list_loans(member_id):
    """List a member's loans."""
    raise ConnectionError("the catalogue is not reachable from here")


def renew_loan(loan_id):
    """Extend a loan. Returns {"renewed": true}, or {"renewed": false, "reason": ...}."""
    raise ConnectionError("the catalogue is not reachable from here")


def _definition(function, argument):
    schema = {"type": "object", "properties": {argument: {"type": "string"}}}
    described = {"name": function.__name__, "description": function.__doc__}
    return {"type": "function", "function": {**described, "parameters": schema}}


TOOLS = {"list_loans": list_loans, "renew_loan": renew_loan}
DEFINITIONS = [_definition(list_loans, "member_id"), _definition(renew_loan, "loan_id")]


def take_turn(client, model, messages):
    """Extends `messages`, and yields each completion and tool result."""
    for _ in range(MAX_STEPS):
        completion = client.chat.completions.create(
            model=model, messages=[PROMPT, *messages], tools=DEFINITIONS
        )
        answer = completion.choices[0].message
        messages.append(answer.model_dump(exclude_none=True))
        yield completion
        if not answer.tool_calls:
            return
        for call in answer.tool_calls:
            try:
                result = TOOLS[call.function.name](**json.loads(call.function.arguments))
            except Exception as error:
                result = {"error": str(error)}
            messages.append(
                {"role": "tool", "tool_call_id": call.id, "content": json.dumps(result)}
            )
            yield messages[-1]
    raise RuntimeError(f"no answer in {MAX_STEPS} steps")
