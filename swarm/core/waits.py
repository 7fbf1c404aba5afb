"""Every reason for which a run can wait. The values are stored, and shown to users."""

from enum import StrEnum
from typing import NamedTuple


class Wait(StrEnum):
    # Before it starts. The run ahead of it wakes it by ending.
    SESSION = "session"
    SIBLINGS = "siblings"
    EARLIER_TICK = "schedule"
    BUSY_USER = "busy_user"
    # On a call. Its inbox wakes it.
    CHILD = "child"
    APPROVAL = "approval"
    ANSWER = "answer"
    STEPS = "plan"  # the calls that were ordered for this one
    PROCESS = "process"  # a background command; it also has a timer
    SLEEP = "sleep"  # these two have a timer too
    SIGNAL = "signal"
    # On the system. A timer wakes it, or it is in line.
    NOT_BEFORE = "not_before"
    MODEL = "model"
    RESERVATIONS = "reservations"
    DAILY_CAP = "daily"
    MONTHLY_CAP = "monthly"
    USER_CAP = "user_cap"
    RESTART = "restart"
    SCHEMA = "schema"
    TOOL_SERVER = "mcp"
    # In line. Each claim looks again, so no run stores these.
    RATE = "rate"
    BUSY_MODEL = "busy_model"
    BUSY_AGENT = "busy_agent"
    SLOT = "slot"
    WORKER = "worker"


ASLEEP = (Wait.SLEEP, Wait.SIGNAL)


class Hold(NamedTuple):
    """Why a line does not move."""

    reason: Wait
    detail: str
    seconds: float | None = None  # until it may, where that is known


AT_CAP = {"day": Wait.DAILY_CAP, "month": Wait.MONTHLY_CAP}
DESCRIPTIONS = {
    Wait.SESSION: "an earlier run of its session",
    Wait.SIBLINGS: "its siblings (children.concurrent)",
    Wait.EARLIER_TICK: "an earlier run of its schedule",
    Wait.CHILD: "its children",
    Wait.APPROVAL: "an approval",
    Wait.ANSWER: "a person's answer",
    Wait.STEPS: "the steps of its plan",
    Wait.PROCESS: "a background command",
    Wait.SLEEP: "the end of its sleep",
    Wait.SIGNAL: "a signal",
    Wait.NOT_BEFORE: "its not_before",
    Wait.MODEL: "another try at its model",
    Wait.RESERVATIONS: "other runs' reservations under a cap",
    Wait.DAILY_CAP: "a new day's allowance",
    Wait.MONTHLY_CAP: "a new month's allowance",
    Wait.USER_CAP: "its user's next allowance (per_user)",
    Wait.BUSY_USER: "its user's other runs (per_user)",
    Wait.RESTART: "a daemon to take it over",
    Wait.SCHEMA: "another run's slow check of a schema",
    Wait.TOOL_SERVER: "an MCP server's first start",
    Wait.SLOT: "a free slot (limits.concurrent_runs)",
    Wait.WORKER: "a daemon that serves its agent",
}
