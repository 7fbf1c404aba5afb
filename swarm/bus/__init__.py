"""The bus carries work. `base` is its protocol; the other modules are its adapters."""

from swarm.bus.base import Bus
from swarm.bus.embedded import EmbeddedBus
from swarm.config.root import Config
from swarm.core.subjects import Subjects


def make_bus(config: Config) -> Bus:
    return EmbeddedBus(Subjects())
