"""Running on several hosts: who they are, and the move to a store that they share."""

from swarm.core.feature import Feature

FEATURE = Feature(
    __name__,
    commands={
        "workers": ("commands", "List the live workers."),
        "store": ("commands", "Move an installation to PostgreSQL."),
    },
    operations={"workers": "operations"},
)
