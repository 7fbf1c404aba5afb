"""A worker that takes only the tasks that are submitted to it."""

from contextlib import AbstractAsyncContextManager

from swarm.config.root import Config
from swarm.daemon.node import Node
from swarm.daemon.startup import open_node
from swarm.models.registry import with_default_model
from swarm.runtime import Runtime


class Solo(Runtime):
    """For `swarm run` with no daemon. It starts no source, delivers nothing, and lets a daemon start beside it."""

    def _open(self, config: Config) -> AbstractAsyncContextManager[Node]:
        return open_node(with_default_model(config, allow_local=True), self.home, self._features, serving=False)
