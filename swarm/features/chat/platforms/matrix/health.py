"""What keeps encrypted rooms from working while the connection does, for `swarm status` and `swarm doctor`."""

from collections.abc import Mapping
from typing import Any

from swarm.config.extras import needs_extra
from swarm.features.chat.platforms.base import Fault, Load

NO_LIBRARY = needs_extra("Encryption", "matrix-e2ee")
NO_DEVICE = "Encryption needs the `token` of a login, and this one has no device."
DEAD = "Encrypted rooms do not work."


async def faults(client: Any, load: Load, user: str, device: str | None, identities: Mapping[str, str]) -> list[Fault]:
    """It changes nothing. A missing library is only a warning, unless an identity is pinned."""
    try:
        from swarm.features.chat.platforms.matrix.account import foreign_keys
        from swarm.features.chat.platforms.matrix.devices import Directory
    except ImportError:
        return [Fault(f"{DEAD} {NO_LIBRARY}", "failed" if identities else "warning")]
    if not device:
        return [Fault(f"{DEAD} {NO_DEVICE}")]
    directory = Directory(client, identities)
    listing = await directory.query([user, *identities])
    own = await foreign_keys(load, listing, user, device)
    return [Fault(f"{DEAD} {own}")] * bool(own) + list(map(Fault, directory.doubts(listing)))
