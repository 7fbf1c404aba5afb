"""The table of providers: swarm's own, and those that packages name in the entry points `swarm.providers`."""

from typing import NamedTuple

from swarm.core.errors import suggest

GROUP = "swarm.providers"
FIRST_LOOK_MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"


class ProviderKind(NamedTuple):
    adapter: str  # `module:name`, as an entry point has it
    model: str = ""  # this and the rest are defaults
    base_url: str = ""
    window: int = 128_000


OWN = {
    "openai": ProviderKind("swarm.models.responses:openai_adapter", "gpt-6-luna", "https://api.openai.com/v1"),
    "anthropic": ProviderKind(
        "swarm.models.anthropic:anthropic_adapter", "claude-sonnet-5-6", "https://api.anthropic.com", 200_000
    ),
    "local": ProviderKind("swarm.models.local.provider:LocalModel", FIRST_LOOK_MODEL, window=8192),
}


def find(name: str) -> ProviderKind:
    """Raises `ValueError`."""
    if name in OWN:
        return OWN[name]
    from importlib.metadata import entry_points

    added = {point.name.lower(): point.value for point in entry_points(group=GROUP)}
    if name not in added:
        raise ValueError(f"there is no provider named {name[:100]!r}. {suggest(name, [*OWN, *added])}")
    return ProviderKind(added[name])
