"""Listing users, handing over what swarm holds of one, and removing it."""

from swarm.core.feature import Feature

FEATURE = Feature(
    __name__,
    commands={"users": ("commands", "List, export and forget users.")},
    operations={"users": "operations"},
)
