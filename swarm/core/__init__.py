"""The vocabulary of swarm: tasks, entries, budgets. Nothing here does I/O."""
