import pytest

from swarm.cli.progress import describe


@pytest.mark.parametrize(
    ("event", "words"),
    [
        ({"type": "capped", "reason": "per_user.daily.cost (2) is used up"}, "until midnight UTC"),
        ({"type": "capped", "reason": "monthly.cost (500) is used up"}, "until the month's end"),
        ({"type": "outage", "reason": "503", "limit": 60.0}, "up to 60 s"),
        ({"type": "outage", "reason": "401", "limit": 0.0}, "with no time limit"),
    ],
)
def test_a_wait_is_shown_with_its_true_length(event, words):
    assert words in describe(event)
