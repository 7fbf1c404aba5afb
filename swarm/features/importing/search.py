"""The service behind `web_search`. swarm has one for all agents."""

from swarm.config.backends import WebSearch
from swarm.core.errors import Refused
from swarm.features.importing.plan import Agent, Plan, guarded
from swarm.features.importing.source import Secret


def add(plan: Plan, agent: Agent, provider: str, brave_key: str, searxng_url: str) -> None:
    """With no `provider`, it is the one that is set up."""
    provider = provider.partition("-")[0] or ("brave" if brave_key else "searxng" if searxng_url else "")
    if not provider or "web_search" in agent.denied:
        return
    if provider == "brave" and brave_key:
        settings = {"provider": provider, "api_key": Secret(brave_key, "BRAVE_API_KEY")}
    elif provider == "searxng" and searxng_url:
        settings = {"provider": provider, "url": guarded(searxng_url, "SEARXNG_URL")}
    else:
        raise Refused(f"it used {provider}, and swarm searches with a Brave key or a SearXNG address. Set `web_search`")
    plan.search = plan.search or plan.checked(WebSearch, settings)
    agent.tools.append("web_search")
    plan.report.came(agent.item("web search"), f"with {plan.search['provider']}")
