"""Incoming webhooks: a signed request becomes a task."""

import hashlib
import re
from contextlib import suppress
from urllib.parse import unquote_to_bytes

from aiohttp import web

from swarm.core.errors import Conflict, NotFound, Refused
from swarm.core.template import Missing, NameFiller, references_to, render
from swarm.core.text import encoding_of
from swarm.features.http.access import Rejected
from swarm.features.http.exchange import Exchange, answer
from swarm.features.http.signing import SIGNATURE, matches, sign


async def receive(exchange: Exchange) -> web.Response:
    request, name = exchange.request, exchange.request.match_info["name"]
    if (hook := exchange.shared.webhooks.incoming.get(name)) is None:
        raise NotFound("There is no such name under webhooks.incoming.")
    body = await exchange.body()
    if not matches(request.headers.get(SIGNATURE, "").lower(), sign(hook.secret.get_secret_value(), body)):
        raise Rejected(401, "unauthorized", f"{SIGNATURE} must be `sha256=` and the HMAC of the body, in hex.")
    event = _event_of(request)
    if event not in hook.events if hook.events else event == "ping":
        return answer({"id": None, "ignored": event})
    payload = _payload_of(request, body)
    values: dict[str, str | bytes] = {"event": event, "payload": payload}
    prompt = render(hook.prompt, values, hook.max_chars, f"webhooks.incoming.{name}.max_chars")
    id, user = _id_of(request, name, body), hook.user and _user_of(hook.user, payload)
    with suppress(Conflict):  # the same delivery, though the template has changed since
        await exchange.ask("web.webhook", {"name": name, "id": id, "prompt": prompt, "user": user})
    return answer({"id": id}, 202)


def _user_of(template: str, payload: bytes) -> str:
    """Only the body can name one, as the signature covers nothing else."""
    try:
        return NameFiller(references_to("payload"), {"payload": payload.decode(encoding_of(payload), "replace")}).text(
            template
        )
    except Missing as error:
        raise Refused(f"The body names no user: {error}.") from None


def _event_of(request: web.Request) -> str:
    """The signature does not cover headers, so no more than one word of them reaches a prompt."""
    event = request.headers.get("X-GitHub-Event", request.headers.get("X-Swarm-Event", "")).lower()
    return event if re.fullmatch(r"[a-z0-9_.-]{1,64}", event) else "unknown"


def _payload_of(request: web.Request, body: bytes) -> bytes:
    """GitHub's default is to wrap the JSON in a form."""
    if request.content_type == "application/x-www-form-urlencoded" and body.startswith(b"payload="):
        return unquote_to_bytes(body.removeprefix(b"payload=").partition(b"&")[0].replace(b"+", b" "))
    return body


def _id_of(request: web.Request, name: str, body: bytes) -> str:
    delivery = request.headers.get("X-GitHub-Delivery") or request.headers.get("Idempotency-Key", "")
    return "w" + hashlib.sha256(f"{name}\n{delivery}\n".encode(errors="replace") + body).hexdigest()[:31]
