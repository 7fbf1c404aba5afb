"""Schedules and heartbeats: tasks that time gives rise to."""
