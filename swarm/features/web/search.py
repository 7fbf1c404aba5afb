"""Searching through SearXNG or Brave. The operator names the endpoint, so it may be a private one."""

import orjson
from pydantic import BaseModel, ValidationError
from resiliparse.extract.html2text import extract_plain_text
from yarl import URL

from swarm.config.backends import Web, WebSearch
from swarm.core.errors import ToolError
from swarm.core.http import proxy_for, read_capped
from swarm.core.text import excerpt
from swarm.features.web.fetch import session

_HINTS = {
    ("searxng", 403): " Its settings must list `json` under search.formats.",
    ("brave", 401): " Check web_search.api_key.",
    ("brave", 422): " Check web_search.api_key.",
}


class _Hit(BaseModel):
    url: str = ""
    title: str | None = None
    content: str | None = None  # SearXNG's snippet, as text
    description: str | None = None  # Brave's, as HTML


async def search(query: str, count: int, service: WebSearch, limits: Web) -> str:
    key = service.api_key and service.api_key.get_secret_value()
    if service.provider == "brave":
        parameters, headers = {"count": str(count)}, {"X-Subscription-Token": key or ""}
    else:
        parameters, headers = {"format": "json"}, {"Authorization": f"Bearer {key}"} if key else {}
    headers["Accept"] = "application/json"
    url, parameters = URL(service.endpoint), {"q": query, **parameters}
    # A redirect is not followed: it would take the key along.
    async with (
        session("The search", limits) as http,
        http.get(url, params=parameters, headers=headers, proxy=proxy_for(url), allow_redirects=False) as reply,
    ):
        body, cut = await read_capped(reply.content, limits.max_bytes)
    if reply.status != 200:
        hint = _HINTS.get((service.provider, reply.status), "")
        raise ToolError(f"The search service answered {reply.status} {reply.reason}.{hint}")
    if cut:
        raise ToolError(f"The search service's answer is larger than web.max_bytes ({limits.max_bytes}).")
    hits = _hits(body, service)[:count]
    return "\n\n".join(_entry(number, hit) for number, hit in enumerate(hits, 1)) or "Nothing was found."


def _hits(body: bytes, service: WebSearch) -> list[_Hit]:
    try:
        data = orjson.loads(body)
        if service.provider == "brave" and ("web" in data or "query" in data):
            data = data.get("web") or {"results": []}
        hits = [_Hit.model_validate(each) for each in data["results"]]
    except (orjson.JSONDecodeError, ValidationError, KeyError, TypeError, AttributeError):
        raise ToolError(f"The answer is not that of {service.provider}. Check web_search.url.") from None
    if not hits and (silent := data.get("unresponsive_engines")):
        raise ToolError(f"There are no results, but some search engines failed: {excerpt(str(silent), 300)}")
    return hits


def _entry(number: int, hit: _Hit) -> str:
    snippet = hit.content or extract_plain_text((hit.description or "")[:5000])
    return f"{number}. {excerpt(hit.title or hit.url, 200)}\n{hit.url}\n{excerpt(snippet, 500)}".rstrip()
