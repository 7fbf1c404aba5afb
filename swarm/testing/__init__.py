"""Unit tests for agents and their tools, with no server and no key. What `__all__` lists is public."""

from swarm.testing.model import Request, ScriptedModel, Turn, call
from swarm.testing.simulation import Simulation
from swarm.testing.tool_context import context

__all__ = ["Request", "ScriptedModel", "Simulation", "Turn", "call", "context"]
