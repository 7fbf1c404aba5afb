"""A listing gives the time at which a schedule will really run."""

import pytest

from swarm.config.schedules import Heartbeat
from swarm.core.task import Origin
from swarm.core.timetable import parse_instant
from swarm.features.schedules.jobs import Job
from swarm.features.schedules.listing import row_of
from swarm.features.schedules.queries import State

DAY = {"active_hours": "08:00-22:00"}


@pytest.mark.parametrize(
    ("keys", "backs_off_until", "next", "held"),
    [
        ({"every": "5s"}, None, "2030-03-30T23:00:00+01:00", None),
        ({"every": "5s"} | DAY, None, "2030-03-31T08:00:00+02:00", "outside active_hours"),  # the clocks change
        ({"every": "7h"} | DAY, None, "2030-03-31T14:00:00+02:00", "outside active_hours"),
        ({"cron": "0 23 * * *"} | DAY, None, None, "outside active_hours"),
        ({"every": "10m"}, "2030-03-30T23:25", "2030-03-30T23:30:00+01:00", "backing off"),
        ({"every": "1h"} | DAY, "2030-03-31T22:30", "2030-04-01T08:00:00+02:00", "backing off"),
    ],
)
def test_slots_that_will_be_skipped_are_passed_over(keys, backs_off_until, next, held):
    settings = Heartbeat(**keys, timezone="Europe/Oslo")
    state = State("beat", "main", None, None, 0, parse_instant("2030-03-30T23:00", settings.zone))
    state.not_before = parse_instant(backs_off_until, settings.zone) if backs_off_until else 0
    row = row_of(Job("beat", "main", settings, Origin("heartbeat:main"), []), state)
    assert (row["next"], row["held"]) == (next, held)
