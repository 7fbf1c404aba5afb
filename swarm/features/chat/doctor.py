"""What `swarm doctor` tries on each bridge."""

import asyncio

from swarm.config.bridges import Bridge
from swarm.config.root import Config
from swarm.daemon.wiring import CHECK_SECONDS, Finding, ReadFact
from swarm.features.chat import queries

_MAIL_KEYS = "`imap` and `smtp` with their `tls`, `password` and `authserv_id`"


async def examine(config: Config, read: ReadFact) -> list[Finding]:
    found = await asyncio.gather(*(_examine(f"bridge {name}", each, read) for name, each in config.bridges.items()))
    return [finding for findings in found for finding in findings]


async def _examine(check: str, bridge: Bridge, read: ReadFact) -> list[Finding]:
    from swarm.features.chat import platforms

    if (probed := await _probe(check, bridge)).verdict == "failed":
        return [probed]
    try:
        async with asyncio.timeout(CHECK_SECONDS):
            adapter = platforms.find(bridge.platform)
            faults = await adapter.examine(bridge, lambda name: read(queries.value_key(bridge.platform, name)))
    except Exception as error:  # as in `_probe`
        return [probed, Finding(check, "warning", f"not fully checked: {str(error) or 'no answer'}")]
    return [Finding(check, each.verdict, f"{probed.detail}. {each.text}") for each in faults] or [probed]


async def _probe(check: str, bridge: Bridge) -> Finding:
    from swarm.features.chat import platforms

    try:
        async with asyncio.timeout(CHECK_SECONDS):
            bot = await platforms.find(bridge.platform).probe(bridge)
    except Exception as error:  # an adapter from another package may raise anything
        keys = _MAIL_KEYS if bridge.is_mail else "`token` and `url`"
        advice = f"Check its {keys}, and that the platform can be reached from here."
        return Finding(check, "failed", str(error) or f"no answer within {CHECK_SECONDS:g} s", advice)
    if bot is None:
        return Finding(check, "skipped", f"{bridge.platform} has no test. `swarm status` shows its connection")
    return Finding(check, "ok", f"{bridge.platform} knows it as {bot}")
