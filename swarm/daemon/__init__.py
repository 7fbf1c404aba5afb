"""The wiring of one process: its supervisor, services, and the operations that it answers."""
