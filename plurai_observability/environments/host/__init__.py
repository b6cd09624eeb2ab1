"""What runs in the Apps' process: their State, their actions and the Verifiers."""
