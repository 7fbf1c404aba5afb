"""The features. Each lives in its folder, whose `FEATURE` says what it offers."""

from importlib import import_module

from swarm.core.feature import Feature

# They start in this order, and their hooks are called in it. So it is also the order of their parts in a prompt.
_NAMES = (
    "delegation",
    "workspace",
    "attachments",
    "send_file",
    "web",
    "memory",
    "skills",
    "mcp",
    "plugins",
    "compression",
    "strategies",
    "waits",
    "approvals",
    "schedules",
    "untrusted",
    "alerts",
    "bus",
    "chat",
    "http",
    "completions",
    "a2a",
    "observe",
    "forks",
    "evals",
    "tool_list",
    "telemetry",
    "retention",
    "users",
    "fleet",
    "backup",
    "importing",
)

FEATURES: tuple[Feature, ...] = tuple(import_module(f"{__name__}.{name}").FEATURE for name in _NAMES)
