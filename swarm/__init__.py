"""swarm runs LLM agents unattended. What `__all__` lists is public; every submodule but `testing` is internal."""

from importlib import import_module

from swarm.core.version import VERSION

TYPE_CHECKING = False  # importing `typing` would be a quarter of `swarm --help`
if TYPE_CHECKING:
    from swarm.client import Client
    from swarm.core.errors import ConfigError, Refused, SwarmError, ToolError, Unavailable
    from swarm.core.files import File
    from swarm.core.task import Budget, Result, Task
    from swarm.features.chat.platforms.base import Attachment, Incoming, NotSent, Platform, Quote
    from swarm.features.chat.styled import Styled
    from swarm.features.waits.values import Sleep, WaitFor
    from swarm.models.base import ModelError
    from swarm.models.packaged import ModelProvider
    from swarm.runtime import Runtime
    from swarm.tools.context import Context
    from swarm.tools.registry import tool

__version__ = VERSION
__all__ = [
    "Attachment",
    "Budget",
    "Client",
    "ConfigError",
    "Context",
    "File",
    "Incoming",
    "ModelError",
    "ModelProvider",
    "NotSent",
    "Platform",
    "Quote",
    "Refused",
    "Result",
    "Runtime",
    "Sleep",
    "Styled",
    "SwarmError",
    "Task",
    "ToolError",
    "Unavailable",
    "WaitFor",
    "tool",
]

# Names load on first use, so that `swarm --help` does not pay for them.
_HOMES = {
    "swarm.client": ("Client",),
    "swarm.core.errors": ("ConfigError", "Refused", "SwarmError", "ToolError", "Unavailable"),
    "swarm.core.files": ("File",),
    "swarm.core.task": ("Budget", "Result", "Task"),
    "swarm.features.chat.platforms.base": ("Attachment", "Incoming", "NotSent", "Platform", "Quote"),
    "swarm.features.chat.styled": ("Styled",),
    "swarm.features.waits.values": ("Sleep", "WaitFor"),
    "swarm.models.base": ("ModelError",),
    "swarm.models.packaged": ("ModelProvider",),
    "swarm.runtime": ("Runtime",),
    "swarm.tools.context": ("Context",),
    "swarm.tools.registry": ("tool",),
}


def __getattr__(name: str) -> object:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(module), name)
    raise AttributeError(f"module 'swarm' has no attribute {name!r}")
