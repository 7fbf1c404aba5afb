"""Removing what is older than `retention.keep`. Without that, everything stays."""

from swarm.core.feature import Feature

FEATURE = Feature(__name__)
