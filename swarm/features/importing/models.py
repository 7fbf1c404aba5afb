"""Models, which other programs name by a provider whose address they know."""

from typing import NamedTuple
from urllib.parse import urlsplit

from swarm.config import providers
from swarm.config.models import Model
from swarm.core.errors import Refused
from swarm.core.text import Json
from swarm.features.importing.plan import Agent, Plan, free_name, guarded
from swarm.features.importing.source import Secret, Value


class Provider(NamedTuple):
    url: str
    variables: tuple[str, ...] = ()  # that hold its key. A server on this machine has none


PROVIDERS = {
    "openrouter": Provider("https://openrouter.ai/api/v1", ("OPENROUTER_API_KEY",)),
    "anthropic": Provider("https://api.anthropic.com", ("ANTHROPIC_API_KEY",)),
    "openai": Provider("https://api.openai.com/v1", ("OPENAI_API_KEY",)),
    "gemini": Provider("https://generativelanguage.googleapis.com/v1beta/openai", ("GEMINI_API_KEY", "GOOGLE_API_KEY")),
    "deepseek": Provider("https://api.deepseek.com/v1", ("DEEPSEEK_API_KEY",)),
    "xai": Provider("https://api.x.ai/v1", ("XAI_API_KEY",)),
    "groq": Provider("https://api.groq.com/openai/v1", ("GROQ_API_KEY",)),
    "mistral": Provider("https://api.mistral.ai/v1", ("MISTRAL_API_KEY",)),
    "moonshot": Provider("https://api.moonshot.ai/v1", ("MOONSHOT_API_KEY", "KIMI_API_KEY")),
    "zai": Provider("https://api.z.ai/api/paas/v4", ("ZAI_API_KEY", "GLM_API_KEY")),
    "zhipu": Provider("https://open.bigmodel.cn/api/paas/v4", ("ZAI_API_KEY",)),
    "alibaba": Provider("https://dashscope-intl.aliyuncs.com/compatible-mode/v1", ("DASHSCOPE_API_KEY",)),
    "dashscope": Provider("https://dashscope.aliyuncs.com/compatible-mode/v1", ("DASHSCOPE_API_KEY",)),
    "minimax": Provider("https://api.minimax.io/v1", ("MINIMAX_API_KEY",)),
    "nvidia": Provider("https://integrate.api.nvidia.com/v1", ("NVIDIA_API_KEY",)),
    "huggingface": Provider("https://router.huggingface.co/v1", ("HF_TOKEN",)),
    "siliconflow": Provider("https://api.siliconflow.cn/v1", ("SILICONFLOW_API_KEY",)),
    "volcengine": Provider("https://ark.cn-beijing.volces.com/api/v3", ("VOLCANO_ENGINE_API_KEY",)),
    "xiaomi": Provider("https://api.xiaomimimo.com/v1", ("XIAOMI_API_KEY",)),
    "ollama": Provider("http://localhost:11434/v1"),
    "lmstudio": Provider("http://localhost:1234/v1"),
}
_OTHER_NAMES = {"openaiapi": "openai", "google": "gemini", "claude": "anthropic", "xiaomimimo": "xiaomi"}


def provider_of(name: str) -> str:
    name = name.lower().replace("-", "").replace("_", "")
    return _OTHER_NAMES.get(name, name)


def settings_of(provider: str, model: str, variables: Value, url: str = "", key: str = "", api: str = "") -> Json:
    """`api` is in the other program's words. A provider's variables are looked in only for that provider's own host."""
    provider = provider_of(provider)
    if not (url or provider in PROVIDERS):
        raise Refused(f"swarm has no address for the provider {provider!r}, or it needs a login. Add it under `models`")
    if not model:
        raise Refused("it has no name")
    url = url or PROVIDERS[provider].url
    host = urlsplit(url).hostname
    known = next((each for each in PROVIDERS.values() if urlsplit(each.url).hostname == host), Provider(url))
    key = key or next((Secret(variables.get(name).text, name) for name in known.variables if variables.get(name)), "")
    is_anthropic = "anthropic" in api if api else provider == "anthropic" or url.rstrip("/").endswith("/anthropic")
    if is_anthropic and key.startswith("sk-ant-oat"):
        raise Refused("it uses a subscription's login, and swarm needs an API key")
    if not is_anthropic and host == "generativelanguage.googleapis.com":
        url = known.url
    elif api == "ollama" and not url.rstrip("/").endswith("/v1"):
        url = f"{url.rstrip('/')}/v1"
    kind = "anthropic" if is_anthropic else "openai"
    return {
        "provider": kind,
        "base_url": None if url.rstrip("/") == providers.OWN[kind].base_url else guarded(url, f"{provider}_URL"),
        "model": model.removeprefix(f"{kind}/") if known == PROVIDERS[kind] else model,
        "api": "responses" if "responses" in api else None,
        "api_key": key
        and Secret(key, next(iter(known.variables), f"{provider if provider.isalpha() else 'model'}_API_KEY")),
    }


def headers_of(headers: Value) -> Json:
    return {name: Secret(each.text, f"MODEL_{name}") for name, each in headers.entries}


def add(plan: Plan, settings: Json) -> str:
    """Gives the model's name under `models`."""
    settings = plan.checked(Model, settings)
    for name, known in plan.models.items():
        if known == settings | {key: known[key] for key in known.keys() & {"fallback"}}:
            return name
    name = free_name(settings["model"].rpartition("/")[2] if plan.models else "default", plan.models)
    plan.models[name] = settings
    host = urlsplit(settings.get("base_url") or providers.OWN[settings["provider"]].base_url).hostname
    plan.report.came(f"model {name}", f"{settings['model']} at {host}")
    if "api_key" not in settings and any(each.variables and f"//{host}" in each.url for each in PROVIDERS.values()):
        plan.report.next(f"No key was found for {host}. Set models.{name}.api_key.")
    return name


def assign(plan: Plan, agent: Agent, names: list[str]) -> None:
    """Give an agent the first of these models, with the rest to fall back on."""
    if not names:
        plan.report.next(f"No model came for the agent {agent.name}. Name one under `models`.")
        return
    first, *rest = dict.fromkeys(names)
    if first != "default":
        agent.settings["model"] = first
    if rest:
        plan.models[first].setdefault("fallback", rest)
