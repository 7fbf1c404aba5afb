"""Each agent as a model behind OpenAI's API for chat completions."""

from swarm.core.feature import Feature

FEATURE = Feature(__name__, operations={"completions": "operations"}, routes="routes", wired=False)
