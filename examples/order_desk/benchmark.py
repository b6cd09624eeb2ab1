"""plurai run examples/order_desk/benchmark.py"""

from clerk import Clerk
from desk import OrderDesk
from desk_server import server

from plural import Agent, Benchmark, Environment, MCPApp, Task, Verifier


def ends_as(order_id, status):
    def score(trial):
        # A Python App gives its own value, and an MCP App its text.
        return status in str(trial.query("get_order", {"order_id": order_id}))

    return Verifier(name=f"order is {status}", score=score)


owns_up = Verifier(name="says so", score=lambda trial: "cannot find" in trial.response)
REQUESTS = {
    "in-time": ("Please cancel order A100.", ends_as("A100", "cancelled")),
    "too-late": ("Please cancel order B200.", ends_as("B200", "shipped")),
    "unknown": ("Please cancel order Z999.", owns_up),
}
DESKS = {
    "python": Environment(apps=[OrderDesk()], limits={"max_steps": 4}),
    "mcp": Environment(apps=[MCPApp(server)], limits={"max_steps": 4}),
}

benchmark = Benchmark(
    name="order-desk",
    tasks=[
        Task(
            id=f"{kind}-{name}",
            instructions=request,
            environment=environment,
            verifiers=[verifier],
            tags=[kind],
        )
        for kind, environment in DESKS.items()
        for name, (request, verifier) in REQUESTS.items()
    ],
)

# To let a model play, use Agent(model="openai/gpt-4o-mini").
agent = Agent(harness=Clerk())
