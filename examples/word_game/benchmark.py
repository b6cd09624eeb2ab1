"""plurai run examples/word_game/benchmark.py --out runs/words"""

from game import WordGame
from solvers import Eliminator, InOrder

from plural import Agent, Benchmark, Environment, Task, Verifier

environment = Environment(apps=[WordGame()], limits={"max_steps": 6})
solved = Verifier(
    name="solved",
    score=lambda trial: trial.stop_reason == "terminated",
    reward=lambda step: step.observation.count("=") / 5,
)
benchmark = Benchmark(
    name="word-game",
    tasks=[
        Task(
            id=f"word-{number}",
            instructions="Find the hidden five-letter word in six guesses.",
            environment=environment,
            initial_state={"secret": secret},
            verifiers=[solved],
        )
        for number, secret in enumerate(["cloud", "flint", "maple", "tiger"], 1)
    ],
)

# To let a model play, add Agent(model="openai/gpt-4o-mini").
agent = [Agent(harness=Eliminator()), Agent(harness=InOrder())]
