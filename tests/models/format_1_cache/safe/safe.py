from plural import Agent, App, Benchmark, Environment, State, Task, Verifier, action


class Dial(State):
    number: int
    found: bool = False


class Safe(App[Dial]):
    @action
    def turn(self, number: int) -> str:
        """Turn the dial to a number from 1 to 100."""
        self.state.found = number == self.state.number
        return "open" if self.state.found else "shut"

    def terminated(self):
        return self.state.found


task = Task(
    id="safe-1",
    instructions="Open the safe.",
    environment=Environment(apps=[Safe()], limits={"max_steps": 7}),
    initial_state={"number": 62},
    verifiers=[Verifier(name="opened", score=lambda trial: trial.state.found)],
)
benchmark = Benchmark(tasks=[task])
agent = Agent(model="openai/gpt-4o-mini")
