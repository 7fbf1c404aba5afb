"""Marking the sessions that have read untrusted text. `approvals` holds them to `untrusted.permissions`."""

from swarm.core.feature import Feature

FEATURE = Feature(__name__)
