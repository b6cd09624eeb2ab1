"""Both ends of a child process: how it is started, what it is sent and how it answers."""
