"""The one back-off."""

import random


def backoff(attempt: int, first: float = 0.5, longest: float = 30.0) -> float:
    """Seconds to wait after failure number `attempt`, counting from 1: doubling, with jitter."""
    return min(longest, first * 2.0 ** min(attempt - 1, 40)) * random.uniform(0.5, 1.0)
