"""Routes the SDK and command calls of code that the agent runs to the trial's mocks."""
