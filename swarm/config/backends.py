"""The keys for the built-in tools, and where they run."""

from pydantic import Field

from swarm.config.base import Seconds, Section


class Shell(Section):
    timeout: Seconds = 120
    """The longest that one command may run."""


class TopLevel(Section):
    """Top-level keys for the built-in tools."""


class PerAgent(Section):
    shell: Shell = Field(default_factory=Shell)
