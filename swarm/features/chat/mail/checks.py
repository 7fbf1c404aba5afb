"""What `swarm check` asks of an e-mail bridge."""

from collections.abc import Iterator

from swarm.config.mail import ADDRESS
from swarm.config.root import Config
from swarm.core.errors import ConfigError
from swarm.features.chat.mail import tls


def check(config: Config, name: str) -> Iterator[str]:
    """Raises for an error, and gives the warnings."""
    bridge, key = config.bridges[name], ("bridges", name)
    for protocol, server in (("imap", bridge.imap), ("smtp", bridge.smtp)):
        if server and not bridge.login_at(server)[1]:
            raise config.document.error(key, "email needs `password`")
        if server and server.tls == "none" and server.host not in ("localhost", "127.0.0.1", "::1"):
            yield f"The bridge {name} sends its password and mail to {server.host} unencrypted: {protocol}.tls is none."
    if bridge.ca_file:
        try:
            tls.context_for(bridge)
        except ConfigError as error:
            raise config.document.error((*key, "ca_file"), str(error)) from None
    for other_name, other in config.bridges.items():
        if other_name < name and (other.address, other.folder) == (bridge.address, bridge.folder):
            raise config.document.error(key, f"reads the folder of {other_name}, so each mail would get two answers")
    _check_accounts(config, name)
    if not bridge.verify_sender:
        yield f"On the bridge {name}, anybody can write under the address of a user: `verify_sender` is false."
    elif not bridge.trusted_server:
        yield (
            f"The bridge {name} lets nobody in until it has an `authserv_id`. That is the first word of the topmost "
            f"Authentication-Results header in a mail that {bridge.address} has received from outside."
        )


def _check_accounts(config: Config, name: str) -> None:
    for user, settings in config.users.items():
        for index, account in enumerate(settings.accounts):
            bridge, _, address = account.partition(":")
            if bridge == name and not ADDRESS.fullmatch(address):
                problem = f"needs a whole address, as in {name}:ann@example.org"
                raise config.document.error(("users", user, "accounts", index), problem)
