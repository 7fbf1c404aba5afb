"""The HTTP API, webhooks in both directions, and the dashboard."""

from swarm.core.feature import Feature

FEATURE = Feature(
    __name__,
    commands={"dashboard": ("commands", "Open the dashboard.")},
    operations={"web": "operations", "dashboard": "dashboard.operations", "queue": "dashboard.queue"},
)
