"""The keys that say which tools an agent has, and what they may do."""

from typing import Annotated, Literal

from pydantic import Field

from swarm.config.base import Folded, Listed, Seconds, Section

DEFAULT_TOOLSETS = ("files", "memory", "session_search", "skills", "recall", "delegate")


class TopLevel(Section):
    plugins: Annotated[list[str], Listed] = Field(default_factory=list)
    """Modules of `@tool` functions: module names, or paths that end in `.py`."""


class PerAgent(Section):
    tools: Annotated[list[str], Listed] | None = None
    """Tools and toolsets. By default the file tools, memory, search, skills and `delegate`."""
    permissions: dict[str, Annotated[Literal["allow", "ask", "deny"], Folded]] = Field(default_factory=dict)
    """What each tool may do."""
    plugin_timeout: Seconds = 600
    """The longest that one call of a plug-in's tool may take."""
