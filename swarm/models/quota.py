"""What a provider's headers say of a rate limit that is nearly used up."""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import datetime
from email.utils import parsedate_to_datetime
from typing import NamedTuple

from swarm.config.base import parse_seconds

_LOW = 0.1  # of a limit. With more left, the headers change nothing
_SPENT_IN = 10.0  # seconds, over which what is left is spread


class Quota(NamedTuple):
    """What may be used in a second."""

    requests: float
    tokens: float


def quota_in(headers: Mapping[str, str]) -> Quota | None:
    if "x-ratelimit-remaining-requests" in headers or "x-ratelimit-remaining-tokens" in headers:
        name, reset = "x-ratelimit-{field}-{unit}", _duration
    elif "anthropic-ratelimit-requests-remaining" in headers or "anthropic-ratelimit-tokens-remaining" in headers:
        name, reset = "anthropic-ratelimit-{unit}-{field}", _time_to
    else:
        return None
    quota = Quota(*(_per_second(headers, name.replace("{unit}", unit), reset) for unit in Quota._fields))
    return quota if min(quota) < math.inf else None


def _per_second(headers: Mapping[str, str], name: str, reset: Callable[[str, Mapping[str, str]], float]) -> float:
    """The reset is when all that was used will be back, which gives the rate at which it comes back."""
    with suppress(KeyError, ValueError, TypeError, OverflowError):
        limit, left = int(headers[name.format(field="limit")]), int(headers[name.format(field="remaining")])
        if 0 <= left <= limit * _LOW and 0 < (seconds := reset(headers[name.format(field="reset")], headers)) < 1e6:
            return (limit - left) / seconds + left / _SPENT_IN or math.inf
    return math.inf


def _duration(text: str, headers: Mapping[str, str]) -> float:
    return float(parse_seconds(text))


def _time_to(text: str, headers: Mapping[str, str]) -> float:
    """By the server's own clock."""
    return (datetime.fromisoformat(text) - parsedate_to_datetime(headers["Date"])).total_seconds()
