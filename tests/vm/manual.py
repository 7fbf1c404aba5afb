"""The manual's own text, for the tests to follow."""

import re

from tests.support.site import ROOT


def block(page, heading, language="sh"):
    """The first block of code under a heading."""
    (section,) = re.findall(rf"(?ms)^#+ {re.escape(heading)}\n(.*?)(?=^#+ |\Z)", (ROOT / "docs" / page).read_text())
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", section)[0]
