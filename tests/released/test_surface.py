"""A program written against a release keeps working. Additions pass."""

import json
from pathlib import Path

import pytest

from tests.released import surface


@pytest.mark.parametrize("part", surface.PARTS, ids=lambda part: part.__name__)
@pytest.mark.parametrize("pin", sorted(Path(__file__).parent.glob("*/surface.json")), ids=lambda pin: pin.parent.name)
def test_all_of_a_release_is_still_there(site, model, pin, part):
    released = json.loads(pin.read_text())[part.__name__]
    assert released
    assert sorted(set(released) - set(part(site, model))) == []
