"""An endless backlog against each kind of limiter, on a simulated clock."""

import heapq
import random

import pytest

from swarm.config.models import Model, Rate
from swarm.models.base import ModelError
from swarm.models.breaker import Breaker
from swarm.models.pace import Pace
from swarm.models.quota import Quota
from tests.support.limiters import Bucket, FixedWindow, SlidingWindow

LIMITERS = [Bucket, SlidingWindow, FixedWindow]


def simulate(pace, limiter, seconds, *, seed=1, cost=lambda: (1, 1), quota=lambda: None):
    """Gives what passed, and the share that was refused. `cost` gives what is reserved and what is used."""
    random.seed(seed)
    breaker, replies, now, passed, refused, count = Breaker(Model()), [], 0.0, 0, 0, 0
    most, used = cost()
    while now < seconds:
        due = now + max(pace.wait(now, most), breaker.pause(now), 0.002)
        if replies and replies[0][0] <= due:
            now, run, sent, tokens = heapq.heappop(replies)
            pace.settle(sent, tokens)
            if tokens:
                breaker.succeeded(run, sent.at, now)
                if told := quota():
                    pace.told(told, tokens, now)
            elif breaker.failed(run, ModelError("rate_limit", ""), sent.at, now):
                pace.refused(sent, now)
            continue
        now, count = due, count + 1
        breaker.probe(str(count), now)
        passes = limiter(now, used)
        passed, refused = passed + used * passes, refused + (not passes)
        latency = random.uniform(0.1, 0.5) if passes else 0.02
        heapq.heappush(replies, (now + latency, str(count), pace.take(now, most), used * passes))
        most, used = cost()
    return passed, refused / count


@pytest.mark.parametrize("window", [1, 60])
@pytest.mark.parametrize("kind", LIMITERS)
def test_a_stated_rate_is_used_and_never_passed(kind, window):
    passed, refused = simulate(Pace(Rate(requests=600)), kind(10, window), 300)
    assert passed >= 0.95 * 3000 and refused == 0


@pytest.mark.parametrize("kind", LIMITERS)
def test_a_rate_of_tokens_goes_by_what_requests_really_use(kind):
    def cost():
        return (read := random.randint(100, 4000)) + 8000, read + random.randint(10, 500)

    passed, refused = simulate(Pace(Rate(tokens=300_000)), kind(5000, 60), 600, cost=cost)
    assert passed >= 0.9 * 3_000_000 and refused == 0


def test_a_request_larger_than_the_rate_goes_alone():
    pace = Pace(Rate(tokens=1000))
    assert pace.wait(0, 5000) == 0
    pace.take(0, 5000)
    assert (pace.wait(10, 1), pace.wait(10, 5000), pace.wait(60, 5000)) == (50, 50, 0)


def test_workers_divide_a_rate():
    pace = Pace(Rate(requests=600))
    pace.workers = 4
    assert simulate(pace, Bucket(2.5), 300) == (pytest.approx(750, rel=0.05), 0)


@pytest.mark.parametrize(("per_second", "window"), [(10, 1), (100, 1), (1, 60), (10, 60), (50, 10)])
@pytest.mark.parametrize("kind", LIMITERS)
def test_an_unknown_rate_is_found_from_refusals(kind, per_second, window):
    seconds = 120 if window == 1 else 1800 if per_second == 1 else 600
    passed, refused = simulate(Pace(Rate()), kind(per_second, window), seconds)
    assert passed >= 0.88 * per_second * seconds and refused < 0.1, (passed / per_second / seconds, refused)


@pytest.mark.parametrize("share", [0.002, 0.03, 0.2])
def test_refusals_that_no_pace_prevents_do_not_bring_it_to_a_crawl(share):
    passed, _ = simulate(Pace(Rate()), lambda now, cost: random.random() > share, 60)
    assert passed > 60 * 120


def test_a_limit_that_is_lowered_is_followed():
    high, low = Bucket(100), Bucket(10)
    passed, refused = simulate(Pace(Rate()), lambda now, cost: (high if now < 10 else low)(now), 130)
    assert passed > 0.9 * 2200 and refused < 0.1


def test_a_limit_that_is_lifted_is_forgotten():
    bucket, pace = Bucket(10), Pace(Rate())
    simulate(pace, lambda now, cost: now > 60 or bucket(now), 185)
    assert not pace.is_limited


def test_headers_slow_it_down_before_any_refusal():
    bucket = Bucket(5, 60)

    def quota():
        return Quota(5 + bucket.left / 10, float("inf")) if bucket.left <= 30 else None

    passed, refused = simulate(Pace(Rate(requests=1200)), bucket, 600, quota=quota)
    assert passed >= 3000 and refused == 0
