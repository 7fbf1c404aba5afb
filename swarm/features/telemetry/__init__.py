"""Sending spans to an OpenTelemetry collector."""

from swarm.core.feature import Feature

FEATURE = Feature(__name__)
