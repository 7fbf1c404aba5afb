"""Keeping a conversation within its model's window, and `recall` for what that removes."""

from swarm.core.feature import Feature

FEATURE = Feature(__name__)
