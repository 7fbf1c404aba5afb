"""Each agent as an A2A agent, over JSON-RPC. The client is a part of `delegation`."""

from swarm.core.feature import Feature

FEATURE = Feature(__name__, operations={"a2a": "operations"}, routes="routes", wired=False)
