"""Alerts: to the log, to `swarm status`, and to the `alerts:` targets."""

from swarm.core.feature import Feature

FEATURE = Feature(__name__, operations={"alerts": "operations"}, status={"alerts": "alerts.recent"})
