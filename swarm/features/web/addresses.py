"""Which addresses `web_fetch` may connect to."""

from collections.abc import Iterable
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

Address = IPv4Address | IPv6Address

_NAT64 = ip_network("64:ff9b::/96")
_GLOBAL_UNICAST = ip_network("2000::/3")
# Some releases of Python take these for global. The second is a cloud's own endpoint, inside each of its machines.
_SPECIAL = (ip_network("192.0.0.0/24"), ip_network("168.63.129.16/32"))


def permitted(host: str, port: int, address: str, allow: Iterable[str]) -> bool:
    """Whether `host` may be reached at `address`, which it resolved to. `allow` is the agent's `web.allow`."""
    target = _unwrapped(ip_address(address))
    return _is_public(target) or any(_covers(entry, host, port, target) for entry in allow)


def _unwrapped(address: Address) -> Address:
    """The IPv4 address that an IPv6 one stands for, if it does."""
    if isinstance(address, IPv4Address):
        return address
    if address in _NAT64:
        return IPv4Address(address.packed[-4:])
    return address.ipv4_mapped or address.sixtofour or address


def _is_public(address: Address) -> bool:
    if isinstance(address, IPv6Address) and address not in _GLOBAL_UNICAST:
        return False
    return address.is_global and not address.is_multicast and not any(address in network for network in _SPECIAL)


def _covers(entry: str, host: str, port: int, address: Address) -> bool:
    try:
        return address in ip_network(entry, strict=False)
    except ValueError:
        name = f"[{host}]" if ":" in host else host.rstrip(".")
        return entry in (name.lower(), f"{name.lower()}:{port}")
