"""Schedules, heartbeats and the jobs that agents set."""

from swarm.core.feature import Feature

FEATURE = Feature(
    __name__,
    commands={"schedule": ("commands", "List, run, pause and resume schedules.")},
    operations={"schedule": "operations"},
    status={"schedules": "schedule.list"},
)
