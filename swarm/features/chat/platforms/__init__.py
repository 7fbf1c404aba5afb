"""Finding a platform's adapter: swarm's own, or one that a package names in the entry points `swarm.bridges`."""

from importlib.metadata import EntryPoint, entry_points

from swarm.config.extras import needs_extra
from swarm.core.errors import ConfigError, suggest
from swarm.features.chat.platforms.base import Platform

_GROUP = "swarm.bridges"
_OWN = ("telegram", "slack", "discord", "matrix", "email")


def find(name: str) -> type[Platform]:
    is_taken = name == "email" and entry_points(group=_GROUP, name=name)  # a package may have had that name first
    if name in _OWN and not is_taken:
        try:
            own: type[Platform] = EntryPoint(name, f"{__name__}.{name}:{name.title()}", _GROUP).load()
        except ImportError:
            raise ConfigError(needs_extra("This bridge", name)) from None
        return own
    added = {point.name.lower(): point for point in entry_points(group=_GROUP)}
    if name not in added:
        raise ConfigError(f"there is no platform named {name!r}. {suggest(name, [*_OWN, *added])}")
    try:
        adapter = added[name].load()
    except (Exception, SystemExit) as error:
        raise ConfigError(f"{added[name].value} could not be loaded: {error!r}") from error
    if not (isinstance(adapter, type) and issubclass(adapter, Platform)):
        raise ConfigError(f"{added[name].value} is not a subclass of swarm.Platform")
    return adapter
