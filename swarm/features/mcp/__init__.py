"""The tools of MCP servers."""

from swarm.core.feature import Feature

FEATURE = Feature(__name__)
