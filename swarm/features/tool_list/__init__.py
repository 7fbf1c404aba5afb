"""What tools there are, and what each agent may do with them."""

from swarm.core.feature import Feature

FEATURE = Feature(
    __name__,
    commands={"tools": ("commands", "List tools, with their schemas and policy.")},
    operations={"tools": "operations"},
    wired=False,
)
