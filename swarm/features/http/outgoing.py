"""Outgoing webhooks: the sender of the outbox's lane `webhook`."""

import logging
import time

import aiohttp
import orjson
from yarl import URL

from swarm.config.web import Outgoing
from swarm.core.errors import Refused, Unavailable
from swarm.core.http import proxy_for
from swarm.core.version import VERSION
from swarm.features.http.signing import SIGNATURE, sign
from swarm.store.outbox import OutboxMessage

log = logging.getLogger(__name__)

# These are about one body. Any other failure is the receiver's or the set-up's, and may be fixed.
_PERMANENT_FAILURES = (400, 410, 413, 415, 422)


async def send(hook: Outgoing | None, message: OutboxMessage) -> None:
    if hook is None:
        raise Refused("it is no longer under webhooks.outgoing.")
    try:
        status = await _post(hook, message)
    except TimeoutError:
        why = f"no answer within its `timeout` ({hook.timeout:g} s)"
    except (aiohttp.ClientError, ValueError) as error:
        why = str(error) if isinstance(error, OSError) else type(error).__name__  # the others quote the whole URL
    else:
        if 200 <= status < 300:
            return
        why = f"it answered {status}"
        if status in _PERMANENT_FAILURES:
            raise Refused(f"{why}.")
    if time.time() - message.created > hook.give_up_after:
        raise Refused(f"{why}, and its `give_up_after` ({hook.give_up_after:g} s) has passed.")
    if not message.attempts:
        log.warning("Webhook %s failed, and will be tried again: %s.", message.address, why)
    raise Unavailable(why)


async def _post(hook: Outgoing, message: OutboxMessage) -> int:
    body = (
        orjson.dumps({"text": message.payload.decode(errors="replace")}) if message.kind == "text" else message.payload
    )
    url = URL(hook.url.get_secret_value())
    headers = {
        "Content-Type": "application/json",
        "User-Agent": f"swarm/{VERSION}",
        "Idempotency-Key": f"{message.id}-{message.created:.6f}",  # another store counts from 1 again
        "X-Swarm-Event": message.kind,
        SIGNATURE: sign(hook.secret.get_secret_value(), body),
    }
    async with (
        aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=hook.timeout)) as session,
        session.post(url, data=body, headers=headers, proxy=proxy_for(url), allow_redirects=False) as response,
    ):
        return response.status
