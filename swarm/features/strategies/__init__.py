"""Plans, graphs, `todo`, and the checks that an answer must pass."""

from swarm.core.feature import Feature

FEATURE = Feature(__name__, commands={"graph": ("commands", "Print an agent's graph as Mermaid.")})
