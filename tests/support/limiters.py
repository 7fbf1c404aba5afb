"""The ways in which providers limit a rate. Each takes the time, and says whether a request may pass."""

from collections import deque


class Bucket:
    """Refills steadily, and holds what comes in `seconds`."""

    def __init__(self, per_second, seconds=1):
        self.per_second, self.size = per_second, per_second * seconds
        self.left, self.at = self.size, None

    def __call__(self, now, cost=1):
        self.left = min(self.size, self.left + (0 if self.at is None else now - self.at) * self.per_second)
        self.at = now
        if self.left < cost:
            return False
        self.left -= cost
        return True


class SlidingWindow:
    def __init__(self, per_second, seconds=1):
        self.size, self.seconds, self.passed, self.used = per_second * seconds, seconds, deque(), 0

    def __call__(self, now, cost=1):
        while self.passed and self.passed[0][0] <= now - self.seconds:
            self.used -= self.passed.popleft()[1]
        if self.used + cost > self.size:
            return False
        self.passed.append((now, cost))
        self.used += cost
        return True


class FixedWindow:
    def __init__(self, per_second, seconds=1):
        self.size, self.seconds, self.window, self.used = per_second * seconds, seconds, None, 0

    def __call__(self, now, cost=1):
        if now // self.seconds != self.window:
            self.window, self.used = now // self.seconds, 0
        if self.used + cost > self.size:
            return False
        self.used += cost
        return True
