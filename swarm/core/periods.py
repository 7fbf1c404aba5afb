"""The UTC days and months by which caps renew."""

import time
from datetime import UTC, datetime, timedelta

from swarm.core.budget import Scope

RENEWALS = {"day": "midnight UTC", "month": "the month's end, UTC"}


def day(now: float) -> str:
    return time.strftime("%Y-%m-%d", time.gmtime(now))


def first_day(period: Scope, now: float) -> str:
    return day(now) if period == "day" else f"{day(now)[:8]}01"


def renewal(period: Scope, now: float) -> float:
    """When the next period begins."""
    start = datetime.fromisoformat(first_day(period, now)).replace(tzinfo=UTC)
    return (start + timedelta(1) if period == "day" else (start + timedelta(31)).replace(day=1)).timestamp()
