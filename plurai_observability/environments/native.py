"""The built-in tool loop."""

from plurai_observability.environments.seats import AgentView, EnvironmentView, TaskView
from plurai_observability.records.events import Message


def play_natively(
    task: TaskView, agent: AgentView, environment: EnvironmentView, instructions: str
) -> str:
    """Calls the model and its tools until it replies or the episode ends. Returns its last text."""
    notice = unavailable_notice(environment)
    messages: list[Message] = []
    if system := paragraphs(instructions, agent.instructions, notice):
        messages.append({"role": "system", "content": system})
    messages.append({"role": "user", "content": paragraphs(task.instructions, task.observation)})
    tools = environment.tools(finish=True)
    while True:
        completion = agent.complete(messages, tools=tools)
        messages.append(completion.message)
        for call in completion.tool_calls:
            observation = environment.step(call.name, call.arguments)
            messages.append({"role": "tool", "tool_call_id": call.id, "content": observation})
        if environment.done or not completion.tool_calls:
            return completion.text


def unavailable_notice(environment: EnvironmentView) -> str:
    reasons = environment.unavailable.items()
    return "\n".join(f"{name} is unavailable because {reason}." for name, reason in reasons)


def paragraphs(*texts: str) -> str:
    return "\n\n".join(filter(None, texts))
