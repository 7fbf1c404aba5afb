"""Every reason for which a run can wait. The values are stored, and shown to users."""

from enum import StrEnum


class Wait(StrEnum):
    # Before it starts. The run ahead of it wakes it by ending.
    SESSION = "session"
    SIBLINGS = "siblings"
    EARLIER_TICK = "schedule"
    # On a call. Its inbox wakes it.
    CHILD = "child"
    APPROVAL = "approval"
    ANSWER = "answer"
    STEPS = "plan"  # the calls that were ordered for this one
    PROCESS = "process"  # a background command; it also has a timer
    # On the system. A timer wakes it, if nothing does sooner.
    MODEL = "model"
    RESERVATIONS = "reservations"
    DAILY_CAP = "daily"
    RESTART = "restart"
    TOOL_SERVER = "mcp"
