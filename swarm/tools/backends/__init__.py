"""Where the shell and the file tools work: `local`, `sandbox`, `ssh` or `docker`."""

from swarm.config.backends import Kind
from swarm.config.home import Home
from swarm.config.root import Config
from swarm.core.users import session_key
from swarm.tools import spool
from swarm.tools.backends.base import Backend, Local, Place
from swarm.tools.backends.docker import Docker
from swarm.tools.backends.sandbox import Sandbox
from swarm.tools.backends.ssh import Ssh
from swarm.tools.context import Caller

_BACKENDS: dict[Kind, type[Backend]] = {"local": Local, "sandbox": Sandbox, "ssh": Ssh, "docker": Docker}


async def run_command(
    config: Config, home: Home, agent: str, command: str, *, seconds: float | None = None, run: Caller | None = None
) -> spool.Spooled:
    """Run an operator's shell command on an agent's back end, outside the journal and the permissions.

    With `run`, it shares that run's container. The output is not masked. Cancelling this stops the command.
    Raises `Unavailable` if the back end is.
    """
    async with spool.scratch(home) as folder:
        backend = of(run) if run else at(Place(config, home, agent, folder.parent.name, folder.parent.name))
        return await backend.execute(folder, command, seconds or backend.place.agent.shell.timeout)


def of(run: Caller) -> Backend:
    lease = run.lease
    session = session_key(lease.session, lease.user) if (lasting := lease.has_named_session) else lease.id
    return at(Place(run.config, run.home, lease.agent, lease.id, session, lasting, lease.user))


def at(place: Place) -> Backend:
    return _BACKENDS[place.agent.backend.kind](place)
