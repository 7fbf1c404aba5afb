import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from swarm.models.quota import quota_in


def openai(limit="600", remaining="0", reset="1m0s", unit="requests"):
    fields = {"limit": limit, "remaining": remaining, "reset": reset}
    return {f"x-ratelimit-{field}-{unit}": value for field, value in fields.items()}


def anthropic(limit="600", remaining="0", reset="2020-01-01T00:01:00Z", unit="requests"):
    fields = {"limit": limit, "remaining": remaining, "reset": reset}
    headers = {f"anthropic-ratelimit-{unit}-{field}": value for field, value in fields.items()}
    return headers | {"Date": "Wed, 01 Jan 2020 00:00:00 GMT"}


@pytest.mark.parametrize("headers", [openai, anthropic])
def test_a_limit_counts_once_it_is_nearly_used_up(headers):
    assert quota_in(headers()) == (10, math.inf)
    assert quota_in(headers(unit="tokens", remaining="60")) == (math.inf, 9 + 6)
    assert quota_in(headers(remaining="61")) is None


@pytest.mark.parametrize(("reset", "per_second"), [("6m0s", 600 / 360), ("59.5s", 600 / 59.5), ("20ms", 30_000)])
def test_lengths_of_time(reset, per_second):
    assert quota_in(openai(reset=reset)).requests == pytest.approx(per_second)


value = st.text(max_size=8) | st.sampled_from(["0", "-1", "9" * 400, "0s", "nan", "1e999", "2020-01-01T00:00:09"])


@given(st.sampled_from([openai, anthropic]), st.dictionaries(st.sampled_from(["limit", "remaining", "reset"]), value))
def test_no_header_raises_or_stops_all_requests(headers, changes):
    quota = quota_in(headers(**changes))
    assert quota is None or min(quota) > 0
