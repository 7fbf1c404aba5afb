from itertools import islice, takewhile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from swarm.core.timetable import Cron, Every, iso, latest_slot, parse_cron, parse_instant, parse_zone, slots


def coming(expression, after, zone="UTC", count=3):
    zone = parse_zone(zone)
    found = slots(Cron(parse_cron(expression), zone), parse_instant(after, zone))
    return [iso(slot, zone)[5:].replace(":00+", "+").replace(":00-", "-") for slot in islice(found, count)]


@pytest.mark.parametrize(
    ("expression", "days"),
    [
        ("0 0 * * 0", "06-07 06-14 06-21"),
        ("0 0 * * 7", "06-07 06-14 06-21"),
        (" @WEEKLY ", "06-07 06-14 06-21"),
        ("15 10 * * 1,7", "06-01 06-07 06-08"),
        ("0 0 * * Sat-SUN", "06-06 06-07 06-13"),
        ("0 0 * July Monday", "07-06 07-13 07-20"),
        ("0 0 13 * fri", "06-05 06-12 06-13"),
        ("0 0 */2 * fri", "06-05 06-19 07-03"),
        ("0 0 31 feb mon", "02-01 02-08 02-15"),
        ("@monthly", "07-01 08-01 09-01"),
    ],
)
def test_fields_have_their_classic_meaning(expression, days):
    assert [each[:5] for each in coming(expression, "2026-06-01")] == days.split()


@pytest.mark.parametrize(
    ("expression", "zone", "after", "expected"),
    [
        ("30 2 * * *", "Europe/Berlin", "2026-03-29", "03-29T03:00+02:00 03-30T02:30+02:00"),
        ("30 2 * * *", "Europe/Berlin", "2026-10-25", "10-25T02:30+02:00 10-26T02:30+01:00"),
        ("30 2 * * *", "Europe/Berlin", "2026-10-25T02:10+01:00", "10-26T02:30+01:00 10-27T02:30+01:00"),
        ("30 * * * *", "europe/berlin", "2026-10-25T02:00", "10-25T02:30+02:00 10-25T02:30+01:00"),
        ("*/30 2 * * *", "Europe/Berlin", "2026-03-29", "03-30T02:00+02:00 03-30T02:30+02:00"),
        ("*/20 3 * * *", "Australia/Lord_Howe", "2026-10-04", "10-04T03:00+11:00 10-04T03:20+11:00"),
        ("*/30 0 * * 0", "America/Santiago", "2026-09-04", "09-13T00:00-03:00 09-13T00:30-03:00"),
    ],
)
def test_clock_changes_are_met_as_debians_cron_meets_them(expression, zone, after, expected):
    assert coming(expression, after, zone, 2) == expected.split()


@pytest.mark.parametrize("text", ["", "* * * *", "* * * * * *", "@reboot", "60 * * * *", "*/0 * * * *", "0 0 * * 8"])
def test_a_wrong_expression_is_refused(text):
    with pytest.raises(ValueError, match="not a cron expression"):
        parse_cron(text)


@given(st.lists(st.just("*") | st.text("0123*/,-#LW", min_size=1, max_size=5), min_size=5, max_size=5))
def test_any_expression_is_refused_or_fires(fields):
    try:
        expression = parse_cron(" ".join(fields))
    except ValueError:
        return
    assert Cron(expression, parse_zone("UTC")).after(1e9) > 1e9


@given(st.sampled_from(["7 * * * *", "30 2 * * *", "0 9 * * 1", None]), st.integers(0, 9 * 86_400))
def test_the_latest_slot_is_the_one_that_a_walk_finds(expression, downtime):
    timetable = Cron(expression, parse_zone("Europe/Berlin")) if expression else Every(5400)
    due = timetable.after(parse_instant("2026-10-22T00:00Z", None))
    walked = [due, *takewhile(lambda slot: slot <= due + downtime, slots(timetable, due))]
    assert latest_slot(timetable, due, due + downtime) == walked[-1]
