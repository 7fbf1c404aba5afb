"""nanobot, which has one agent."""

import os
from collections.abc import Iterator
from email.utils import parseaddr
from pathlib import Path

from swarm.core.errors import Refused
from swarm.core.text import Json
from swarm.features.importing import chats, jobs, messages, models, search, servers, source, workspaces
from swarm.features.importing.jobs import Chat
from swarm.features.importing.plan import Plan
from swarm.features.importing.source import Secret, Value
from swarm.features.memory.transcripts import Transcript

_CHAT_KEYS = {
    "telegram": {"token": "token"},
    "discord": {"token": "token"},
    "slack": {"token": "botToken", "app_token": "appToken"},
    "matrix": {"url": "homeserver", "token": "accessToken"},
    "email": {"username": "imapUsername", "password": "imapPassword"},
}
_MAKERS = {"claude": "anthropic", "gpt": "openai", "qwen": "dashscope", "kimi": "moonshot", "glm": "zhipu"}
_LOCAL_CHANNELS = ("cli", "cron", "heartbeat", "dream", "unified", "websocket", "api", "")
_DEFAULTS = (
    "model provider modelPreset fallbackModels contextWindowTokens maxTokens maxToolIterations timezone workspace"
)
_READ = " ".join(f"agents.defaults.{key}" for key in [*_DEFAULTS.split(), "disabledSkills"])
_READ += " modelPresets providers channels gateway.heartbeat tools.web tools.file tools.exec tools.mcpServers"


def read(plan: Plan) -> None:
    _Home(plan).read()


class _Home:
    def __init__(self, plan: Plan) -> None:
        self.plan, self.part, self.agent = plan, plan.report.part, plan.add_agent("main")
        variables = plan.read_env(plan.folder / ".env")
        self.config = plan.read_settings(plan.folder / "config.json", variables)
        self.keys = Value(dict(os.environ) | variables)
        self.defaults, self.workspace = self.config["agents.defaults"], plan.folder / "workspace"

    def read(self) -> None:
        plan = self.plan
        plan.timezone = plan.zone(self.defaults["timezone"])
        self._models()
        self._tools()
        plan.report_unread("other settings", self.config, _READ)
        for platform, channel in self.config["channels"].entries:
            with self.part(f"chat {platform}"):
                if channel["enabled"].flag() and platform not in _LOCAL_CHANNELS:
                    self._chat(platform.lower(), channel)
        chats.settle_owner(plan)
        with self.part("workspace"):
            self.workspace = source.located(self.defaults["workspace"].text or "workspace", plan.folder, ".nanobot")
            self._files()
        with self.part("heartbeat"):
            if (beat := self.config["gateway.heartbeat"])["enabled"].flag(True):
                checklist = plan.read_notes(self.workspace / "HEARTBEAT.md", self.workspace)
                every = jobs.duration((beat["intervalS"].number or 1800) * 1000)
                jobs.add_heartbeat(plan, self.agent, checklist, [], every=every)
        with self.part("jobs"):
            for job in self._jobs():
                with self.part(jobs.title_of(job)):
                    self._job(job, job["payload"])

    def _models(self) -> None:
        names, presets = [], self.config["modelPresets"]
        first = presets.get(str(self.defaults["modelPreset"].data)) or self.defaults
        for entry in (first, *self.defaults["fallbackModels"].items):
            preset = entry if entry.entries else presets.get(str(entry.data)) or Value({"model": entry.data})
            with self.part(f"model {preset['model'].data or ''}".strip()):
                names.append(models.add(self.plan, self._model(preset)))
        models.assign(self.plan, self.agent, names)

    def _model(self, preset: Value) -> Json:
        model = preset["model"].text
        if (provider := preset["provider"].word) in ("", "auto"):
            provider = self._provider_for(model.lower())
        server = self.config["providers"].get(provider)
        prefix, _, rest = model.partition("/")
        if rest and models.provider_of(prefix) == models.provider_of(provider) and model != "openrouter/auto":
            model = rest
        api = "anthropic" if "anthropic" in provider else server["apiType"].word.replace("auto", "")
        settings = models.settings_of(provider, model, Value(), server["apiBase"].text, server["apiKey"].text, api)
        settings |= {
            "context_window": preset["contextWindowTokens"].number,
            "max_output_tokens": preset["maxTokens"].number,
        }
        return settings | {"headers": models.headers_of(server["extraHeaders"]), "body": server["extraBody"].data}

    def _provider_for(self, model: str) -> str:
        """Of those that are set up, the one that the name suggests, else a local one, a gateway or the first."""
        ready = [name for name, each in self.config["providers"].entries if each["apiKey"] or each["apiBase"]]
        if (prefix := model.partition("/")[0].replace("-", "_")) in ("openai_codex", "github_copilot"):
            return prefix
        makers = [maker for word, maker in _MAKERS.items() if word in model]
        local = ["vllm", "ollama", "lmStudio", "lm_studio"] * (models.provider_of(prefix) not in models.PROVIDERS)
        named = [each for each in ready if models.provider_of(each) == models.provider_of(prefix)]
        named += [each for each in ready if each in model]
        suggested = [*named, *makers, *local, "custom", "openrouter", *ready]
        return next((each for each in suggested if each in ready), prefix if "/" in model else next(iter(makers), ""))

    def _tools(self) -> None:
        agent, tools = self.agent, self.config["tools"]
        with self.part("tools and budgets"):
            if turns := self.defaults["maxToolIterations"].number:
                agent.settings["budget"] = {"iterations": turns}
            agent.tools = ["schedule", *["web_fetch"] * tools["web.enable"].flag(True)]
            agent.denied = ["files"] * (not tools["file.enable"].flag(True))
            if tools["exec.sandbox"]:
                self.plan.report.left_out("shell", "it ran in a sandbox. Set `backend: sandbox`, and list `shell`")
            elif self.config and tools["exec.enable"].flag(True):
                agent.tools.append("shell")
        with self.part("web search"):
            if "web_fetch" in agent.tools:
                service = tools["web.search"]
                key = service["apiKey"] or self.keys["BRAVE_API_KEY"]
                url = service["baseUrl"] or self.keys["SEARXNG_BASE_URL"]
                search.add(self.plan, agent, service["provider"].word, key.text, url.text)
        for name, server in tools["mcpServers"].entries:
            with self.part(f"MCP server {name}"):
                if server["enabledTools"].data == []:
                    raise Refused("none of its tools is switched on")
                wanted = [each.removeprefix(f"mcp_{name}_") for each in server["enabledTools"].words]
                if server["url"].text.rstrip("/").endswith("/sse") and not server["type"]:
                    server |= Value({"type": "sse"})
                include = None if "*" in wanted else wanted
                servers.add(self.plan, [agent], name, server, include=include, timeout=server["toolTimeout"].number)

    def _chat(self, platform: str, channel: Value) -> None:
        chats.require_platform(platform, _CHAT_KEYS)
        settings: Json = {own: channel[key].text for own, key in _CHAT_KEYS[platform].items()}
        if platform == "email":
            settings |= _mail(channel)
        elif platform == "matrix":
            settings["url"] = settings["url"] or "https://matrix.org"
        allowed = [*channel["allowFrom"].words, *channel["dm.allowFrom"].words]
        with self.part(f"paired users on {platform}"):
            allowed += Value(source.read_data(self.plan.folder / "pairing.json"))["approved"].get(platform).words
        allowed += ["*"] * (platform == "slack" and channel["dm.policy"].word != "allowlist")
        if not channel["dm.enabled"].flag(True):
            allowed, settings["pairing"] = [], False
        name = chats.add(self.plan, self.agent, platform, settings, allowed)
        chats.report_limits(self.plan, name, channel["groupAllowFrom"], channel["allowChannels"])

    def _jobs(self) -> list[Value]:
        """While its gateway is down, changes to the jobs wait in a file of their own."""
        folder = next(filter(Path.exists, [self.workspace / "cron"]), self.plan.folder / "cron")
        stored = jobs.listed(Value(source.read_data(folder / "jobs.json")))
        found = {job["id"].text or str(place): job for place, job in enumerate(stored)}
        for change in filter(None, source.read_lines(folder / "action.jsonl")):
            if change["action"].word == "del":
                found.pop(change["params.job_id"].text, None)
            else:
                found[change["params.id"].text] = change["params"]
        return list(found.values())

    def _job(self, job: Value, payload: Value) -> None:
        if payload["kind"].word == "system_event":  # nanobot's own
            return
        channel = (payload["originChannel"] or payload["channel"]).word
        chat = (payload["originChatId"] or payload["to"]).text
        is_posted = channel not in _LOCAL_CHANNELS and (payload["originChannel"] or payload["deliver"].flag())
        to = [Chat(channel, chat)] if is_posted else []
        jobs.add(self.plan, self.agent, job, payload["message"].text, to, _user_of(f"{channel}:{chat}"))

    def _files(self) -> None:
        workspaces.read(self.plan, self.agent, self.workspace)
        self.agent.skills = [self.workspace / "skills"]
        self.agent.unwanted_skills = dict.fromkeys(self.defaults["disabledSkills"].words, "switched off")
        self.agent.archives += [self._transcripts, self._history]

    def _transcripts(self) -> Iterator[Transcript]:
        shared = self.plan.folder / "sessions"
        folders = filter(self._belongs_to_workspace, [self.workspace / "sessions", shared, *sorted(shared.glob("*/"))])
        for path in (path for folder in folders for path in sorted(folder.glob("*.jsonl"))):
            with self.part(f"transcript {path.name}"):
                lines = list(source.read_lines(path))
                keys = (each["key"].text for each in lines if each["_type"] and each["key"])
                key = next(keys, path.stem.replace("_", ":", 1))
                said = [each for each in lines if not (each.entries and "_type" in each.data)]
                yield messages.transcript(self.plan, key, _user_of(key), said)

    def _belongs_to_workspace(self, folder: Path) -> bool:
        """Bots with different workspaces may share a home."""
        named = source.read_text(folder / ".workspace").strip()
        if not named or len(list(folder.parent.glob("*/.workspace"))) == 1:
            return True
        if (other := source.located(named, self.plan.folder, ".nanobot")).resolve() == self.workspace.resolve():
            return True
        self.plan.report.left_out("transcripts", f"those in {folder} belong to another workspace, {other}")
        return False

    def _history(self) -> Iterator[Transcript]:
        """The summaries that it wrote of older conversations."""
        lines = source.read_lines(self.workspace / "memory/history.jsonl")
        yield messages.transcript(
            self.plan, "history", "", (each and each | Value({"role": "assistant"}) for each in lines)
        )


def _mail(channel: Value) -> Json:
    if not channel["consentGranted"].flag():
        raise Refused("it is switched off, as `consentGranted` is not set")
    address = parseaddr((channel["fromAddress"] or channel["smtpUsername"] or channel["imapUsername"]).text)[1]
    login = {
        "username": channel["smtpUsername"].text,
        "password": Secret(channel["smtpPassword"].text, "SMTP_PASSWORD"),
    }
    if [*login.values()] == [channel["imapUsername"].text, channel["imapPassword"].text]:
        login = {}
    imap_tls = "implicit" if channel["imapUseSsl"].flag(True) else "none"
    smtp_tls = (
        "implicit" if channel["smtpUseSsl"].flag() else "starttls" if channel["smtpUseTls"].flag(True) else "none"
    )
    return {
        "address": address.lower(),
        "imap": chats.mail_server(channel["imapHost"].text, channel["imapPort"].number or 993, imap_tls),
        "smtp": chats.mail_server(channel["smtpHost"].text, channel["smtpPort"].number or 587, smtp_tls, **login),
        "folder": channel["imapMailbox"].text,
        "authserv_id": next(iter(channel["trustedAuthservIds"].words), None),
    }


def _user_of(key: str) -> str:
    """Only on Telegram and in e-mail does a session's key say who wrote. Any other chat counts as a group."""
    channel, _, chat = key.partition(":")
    if channel in _LOCAL_CHANNELS:
        return ""
    return chats.user_of(
        channel, chat if channel == "matrix" else chat.partition(":")[0], is_group=channel not in ("telegram", "email")
    )
