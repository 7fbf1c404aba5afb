"""Conversations with people: on chat platforms, and in the terminal."""

from swarm.core.feature import Feature

FEATURE = Feature(
    __name__,
    commands={"chat": ("terminal", "Talk to an agent in the terminal."), "pair": ("commands", "Let a chat user in.")},
    operations={"chat": "operations"},
)
