import pytest

from swarm.config.models import Model
from swarm.models.base import ModelError
from swarm.models.breaker import Breaker

DOWN = ModelError("transient", "down")


def test_requests_that_fail_together_are_one_round_and_cannot_shorten_what_the_server_asked_for():
    breaker = Breaker(Model(retries=1))
    for run in range(50):
        breaker.failed(str(run), ModelError("rate_limit", "slow", retry_after=600), began=0, now=1)
    assert not breaker.is_away
    breaker.failed("later", DOWN, began=2, now=3)
    breaker.succeeded("early", began=0, now=4)
    assert breaker.is_open and breaker.pause(5) > 590
    breaker.reconsider()
    assert breaker.is_open and not breaker.pause(5)


def test_failures_among_answers_hold_nobody_back():
    breaker = Breaker(Model())
    for second in range(100):
        breaker.failed(f"a{second}", DOWN, second, second + 0.1)
        breaker.failed(f"b{second}", DOWN, second + 0.2, second + 0.3)
        assert not breaker.is_away and not breaker.pause(second + 0.3)
        breaker.succeeded(f"slow{second}", second - 30, second + 0.5)


def test_a_model_that_is_back_is_found_within_an_eighth_of_its_absence_or_the_longest_pause():
    breaker, now, probes = Breaker(Model(retries=0)), 0.0, 0
    while now < 3600:
        breaker.probe("run", now)
        breaker.failed("run", DOWN, now, now)
        assert breaker.pause(now) + 1e-9 >= 0.5 and breaker.pause(now) <= min(60, max(0.5, now / 8)) + 1e-9
        now, probes = now + breaker.pause(now), probes + 1
    assert probes < 200


def test_a_probe_holds_back_the_others_and_not_its_own_run():
    breaker = Breaker(Model(retries=0))
    breaker.failed("a", DOWN, 0, 0)
    breaker.probe("b", 1)
    assert (breaker.pause(1, "b"), breaker.pause(1, "c")) == (0, 2)
    breaker.probe("c", 3)
    assert breaker.pause(3) == 4


@pytest.mark.parametrize(("failing", "fails"), [(1, True), (200, False)])
def test_a_run_fails_alone_only_if_the_model_is_not_mostly_down(failing, fails):
    breaker = Breaker(Model())
    for run in range(failing):
        breaker.failed(str(run), DOWN, 0, 1)
    breaker.succeeded("good", 2, 3)
    for second in range(4, 16):
        assert not breaker.fails_alone("0", DOWN)
        assert not breaker.failed("0", DOWN, second, second)
    assert breaker.fails_alone("0", DOWN) is fails and not breaker.is_away
