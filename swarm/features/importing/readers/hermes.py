"""Hermes Agent. Its home is one agent, and each of its profiles another."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from swarm.core.errors import Refused
from swarm.core.text import Json
from swarm.features.importing import chats, jobs, messages, models, search, servers, source
from swarm.features.importing.jobs import Chat
from swarm.features.importing.plan import Plan
from swarm.features.importing.source import Value
from swarm.features.memory.transcripts import Transcript

_CHAT_VARIABLES = {
    "telegram": {"token": "BOT_TOKEN"},
    "discord": {"token": "BOT_TOKEN"},
    "slack": {"token": "BOT_TOKEN", "app_token": "APP_TOKEN"},
    "matrix": {"url": "HOMESERVER", "token": "ACCESS_TOKEN"},
    "email": {"address": "ADDRESS", "password": "PASSWORD", "authserv_id": "AUTHSERV_ID"},
}
_OTHER_CHATS = ("whatsapp", "signal", "mattermost", "feishu", "dingtalk", "wecom", "weixin", "bluebubbles")
_TOOLSETS = {"terminal": "shell", "web": "web_fetch", "cronjob": "schedule", "file": "files", "delegation": "delegate"}
_TOOLSETS |= {name: name for name in ("memory", "skills", "session_search")}
_LOCAL_SOURCES = ("cli", "tui", "cron", "desktop", "acp", "subagent", "tool", "")
_READ = f"""model providers custom_providers fallback_providers fallback_model timezone max_turns agent.max_turns
    agent.system_prompt agent.disabled_toolsets delegation platform_toolsets terminal.backend approvals.mode
    command_allowlist mcp_servers platforms gateway.platforms unauthorized_dm_behavior skills.disabled
    skills.external_dirs web.backend web.search_backend {" ".join(_CHAT_VARIABLES)}"""


def read(plan: Plan) -> None:
    profiles = [_Profile(plan, folder) for folder in (plan.folder, *sorted(plan.folder.glob("profiles/[!.]*/")))]
    for profile in profiles:
        profile.read_settings()
    chats.settle_owner(plan)
    for profile in profiles:
        profile.read_jobs()
        profile.read_files()


class _Profile:
    def __init__(self, plan: Plan, folder: Path) -> None:
        self.plan, self.folder, self.part = plan, folder, plan.report.part
        self.agent = plan.add_agent(folder.name)
        kept = plan.read_env(folder / ".env")
        self.config = plan.read_settings(folder / "config.yaml", kept)
        # `hermes config set` puts variables at the top of config.yaml, and Hermes reads them there too.
        kept = {name: each.data for name, each in self.config.entries if name.isupper()} | kept
        self.env, self.keys = Value(kept), Value(dict(os.environ) | kept)
        self.bridges: dict[str, str] = {}  # by platform

    def read_settings(self) -> None:
        plan, agent = self.plan, self.agent
        zone = plan.zone(self.env["HERMES_TIMEZONE"] or self.config["timezone"])
        if agent.name == "main":
            plan.timezone = zone
        elif zone and zone != plan.timezone:
            agent.settings["timezone"] = zone
        self._models()
        with self.part(agent.item("tools and budgets")):
            self._budgets()
            self._tools()
        with self.part(agent.item("web search")):
            key = self.env["BRAVE_SEARCH_API_KEY"] or self.env["BRAVE_API_KEY"]
            provider = self.config["web.search_backend"] or self.config["web.backend"]
            search.add(plan, agent, provider.word, key.text, self.env["SEARXNG_URL"].text)
        variables = " ".join(name for name, _ in self.env.entries if name.isupper())
        plan.report_unread(agent.item("other settings"), self.config, f"{_READ} {variables}")
        for name, server in self.config["mcp_servers"].entries:
            with self.part(f"MCP server {name}"):
                filters = {key: server["tools"][key].words for key in ("include", "exclude")}
                if server["tools.include"].data == []:
                    raise Refused("none of its tools is switched on")
                servers.add(plan, [agent], name, server, timeout=server["timeout"].number, **filters)
        for platform in dict.fromkeys([*_CHAT_VARIABLES, *_OTHER_CHATS, *dict(self.config["platforms"].entries)]):
            with self.part(agent.item(f"chat {platform}")):
                self._chat(platform)

    def _models(self) -> None:
        config, names = self.config, []
        first = config["model"] if config["model"].entries else Value({"default": config["model"].data})
        for entry in (first, *config["fallback_providers"].items, *config["fallback_model"].items):
            with self.part(self.agent.item(f"model {Value((entry['default'] or entry['model']).data).text}".strip())):
                names.append(models.add(self.plan, self._model(entry)))
        models.assign(self.plan, self.agent, names)

    def _model(self, entry: Value) -> Json:
        provider = entry["provider"].word.removeprefix("custom:")
        listed = {each["name"].word.replace(" ", "-"): each for each in self.config["custom_providers"].items}
        server = self.config["providers"].get(provider) or listed.get(provider.replace(" ", "-"), Value())
        name = (entry["default"] or entry["model"] or server["default_model"] or server["model"]).text
        url = (server["base_url"] or server["url"] or server["api"] or entry["base_url"]).text
        if provider in ("", "auto") and not url:
            keyed = (each for each, known in models.PROVIDERS.items() if any(map(self.env.get, known.variables)))
            provider = "custom" if self.env["OPENAI_BASE_URL"] else next(keyed, "openrouter")
        elif provider in models.PROVIDERS and provider != "openrouter" and "//openrouter.ai" in url:
            url = ""  # the template's address, which stays in the file when another provider is chosen
        prefix = "OPENAI" if provider in ("custom", "openai-api") else provider.upper()
        variable = (entry["key_env"] or server["key_env"] or server["api_key_env"]).text
        key = (entry["api_key"] or server["api_key"]).text or source.Secret(self.keys.get(variable).text, variable)
        if not url and (url := self.env.get(f"{prefix}_BASE_URL").text):
            key = key or self.env.get(f"{prefix}_API_KEY").text
        api = (entry["api_mode"] or server["api_mode"] or server["transport"]).word
        sizes = {"context_window": entry["context_length"].number, "max_output_tokens": entry["max_tokens"].number}
        headers = {"headers": models.headers_of(server["extra_headers"])}
        return models.settings_of(provider, name, self.keys, url, key, api) | sizes | headers

    def _budgets(self) -> None:
        keys = {"iterations": "max_iterations", "concurrent": "max_concurrent_children", "depth": "max_spawn_depth"}
        if turns := (self.config["agent.max_turns"] or self.config["max_turns"]).number:
            self.agent.settings["budget"] = {"iterations": turns}
        if children := {own: n for own, key in keys.items() if (n := self.config["delegation"][key].number)}:
            self.agent.settings["children"] = children

    def _tools(self) -> None:
        """An agent has the same tools in every chat, so it gets only those that it had on each platform in use."""
        config, agent = self.config, self.agent
        off = set(config["agent.disabled_toolsets"].words)
        for platform, listed in config["platform_toolsets"].entries:
            is_used = platform == "cli" or (platform in _CHAT_VARIABLES and any(self._credentials(platform).values()))
            if is_used and not any(each.startswith("hermes-") or each == "all" for each in listed.words):
                off |= _TOOLSETS.keys() - listed.words
        agent.denied = [own for theirs, own in _TOOLSETS.items() if theirs in off]
        agent.denied += ["web_search"] * ("web" in off)
        agent.tools = ["schedule", "web_fetch", *["shell"] * bool(config)]
        if (backend := (config["terminal.backend"] or self.env["TERMINAL_ENV"]).word) not in ("", "local"):
            agent.denied.append("shell")
            self.plan.report.left_out(agent.item("shell"), f"it ran on {backend}. Set a `backend`, and list `shell`")
        elif config["approvals.mode"].word in ("off", "false") or config["command_allowlist"]:
            self.plan.report.left_out(agent.item("commands that ran unasked"), "allow them under `permissions.shell`")

    def _section(self, platform: str) -> Value:
        written = self.config["gateway.platforms"].get(platform) | self.config["platforms"].get(platform)
        return written["extra"] | written | self.config.get(platform)

    def _credentials(self, platform: str) -> Json:
        section, variables = self._section(platform), _CHAT_VARIABLES[platform].items()
        return {
            own: (self.env.get(f"{platform}_{name}") or section[own] or section[name]).text for own, name in variables
        }

    def _chat(self, platform: str) -> None:
        section = self._section(platform)

        def setting(name: str) -> Value:
            return self.env.get(f"{platform}_{name}") or section[name]

        if platform not in _CHAT_VARIABLES:
            if setting("enabled").flag() or setting("allowed_users"):
                chats.require_platform(platform, _CHAT_VARIABLES)
            return
        if not any((settings := self._credentials(platform)).values()):
            return
        if not section["enabled"].flag(True):
            raise Refused("it is switched off")
        if platform == "email":
            port = setting("smtp_port").number or 587
            settings["imap"] = chats.mail_server(setting("imap_host").text, setting("imap_port").number, "implicit")
            settings["smtp"] = chats.mail_server(
                setting("smtp_host").text, port, "implicit" if port == 465 else "starttls"
            )
        allowed = [*setting("allowed_users").words, *section["allow_from"].words, *self._paired(platform)]
        allowed += [
            each for each in self.env["GATEWAY_ALLOWED_USERS"].words if each == "*" or chats.is_id(platform, each)
        ]
        allowed += ["*"] * (setting("allow_all_users").flag() or self.env["GATEWAY_ALLOW_ALL_USERS"].flag())
        if (section["unauthorized_dm_behavior"] or self.config["unauthorized_dm_behavior"]).word == "ignore":
            settings["pairing"] = False
        name = self.bridges[platform] = chats.add(self.plan, self.agent, platform, settings, allowed)
        limits = ("allowed_chats", "allowed_channels", "allowed_rooms", "allowed_roles", "group_allowed_users")
        chats.report_limits(self.plan, name, *map(setting, limits))

    def _paired(self, platform: str) -> Iterator[str]:
        for folder in ("platforms/pairing", "pairing"):
            with self.part(self.agent.item(f"paired users on {platform}")):
                yield from dict(Value(source.read_data(self.folder / folder / f"{platform}-approved.json")).entries)

    def read_jobs(self) -> None:
        with self.part(self.agent.item("jobs")):
            for job in jobs.listed(Value(source.read_data(self.folder / "cron/jobs.json"))):
                with self.part(jobs.title_of(job)):
                    self._job(job)

    def _job(self, job: Value) -> None:
        if job["script"] or job["no_agent"].flag():
            raise Refused("it runs a script. A heartbeat's `check` can do that")
        if job["repeat.times"].number and job["schedule.kind"].word != "once":
            raise Refused(f"it ends after {job['repeat.times'].number} runs, and a schedule of swarm's would not")
        if unmatched := [key for key in ("context_from", "enabled_toolsets") if job[key]]:
            raise Refused(f"swarm has no match for its `{unmatched[0]}`")
        skills = [f"Use the skill {name}." for name in (job["skills"] or job["skill"]).words]
        prompt = "\n".join([*skills, job["prompt"].text]).strip()
        to = [chat for each in job["deliver"].words for chat in self._deliveries(each, job["origin"])]
        user = self._user_of(job["origin.platform"].word, job["origin"])
        jobs.add(self.plan, self.agent, job, prompt, to, user)
        if dropped := [key for key in ("model", "workdir") if job[key]]:
            self.plan.report.left_out(f"{' and '.join(dropped)} of {jobs.title_of(job)}", "it has its agent's")

    def _deliveries(self, written: str, origin: Value) -> Iterator[Chat]:
        platform, _, chat = written.partition(":")
        platform, thread = platform.lower(), ""
        if platform == "origin" and origin["chat_id"]:
            platform, chat, thread = origin["platform"].word, origin["chat_id"].text, origin["thread_id"].text
        elif platform != "matrix":  # whose ids have a colon
            chat, _, thread = chat.partition(":")
        for each in self.bridges if platform == "all" else {platform} - {"local", "origin"}:
            homes = (self.env.get(f"{each}_home_{kind}") for kind in ("channel", "room", "address"))
            home = next(filter(None, homes), self._section(each)["home_channel.chat_id"])
            yield Chat(self.bridges.get(each, each), chat or home.text, thread)

    def _user_of(self, platform: str, chat: Value) -> str:
        if platform in _LOCAL_SOURCES:
            return ""
        is_group = chat["chat_type"].word not in ("", "dm")
        return chats.user_of(
            self.bridges.get(platform, platform), chat["chat_id"].text, chat["user_id"].text, is_group=is_group
        )

    def read_files(self) -> None:
        plan, agent, folder = self.plan, self.agent, self.folder
        prompt = self.env["HERMES_EPHEMERAL_SYSTEM_PROMPT"] or Value(self.config["agent.system_prompt"].data)
        if prompt.text:
            agent.settings["instructions"] = plan.without_secrets(prompt.text, agent.item("system prompt"))
            plan.report.came(agent.item("system prompt"), f"as agents.{agent.name}.instructions")
        agent.persona["SOUL.md"] = plan.read_notes(folder / "SOUL.md", folder)
        for name in ("MEMORY.md", "USER.md"):
            agent.memory[name] = _as_list(plan.read_notes(folder / "memories" / name, folder))
        agent.archives.append(self._transcripts)
        with self.part(agent.item("skills")):
            agent.skills = [folder / "skills"]
            stock = re.findall(r"(?m)^[^:\s]+", source.read_text(folder / "skills/.bundled_manifest"))
            agent.unwanted_skills = dict.fromkeys(stock, "they came with Hermes, and are written for its tools")
            agent.unwanted_skills |= dict.fromkeys(self.config["skills.disabled"].words, "switched off")
            if further := [
                source.located(each.text, folder, ".hermes") for each in self.config["skills.external_dirs"].items
            ]:
                agent.settings["skills"] = {"folders": list(map(str, further))}

    def _transcripts(self) -> Iterator[Transcript]:
        with source.open_database(self.folder / "state.db") as database:
            for session in map(Value, list(database.rows("sessions"))):
                id = session["id"].text
                with self.part(f"transcript {id}"):
                    rows = database.rows("messages", "WHERE session_id = ? ORDER BY rowid", id)
                    # What is neither active nor compacted was taken back.
                    said = [_message(row) for row in rows if row.get("active", 1) or row.get("compacted")]
                    yield messages.transcript(self.plan, id, self._user_of(session["source"].word, session), said)


def _message(row: Json) -> Value:
    if str(content := row.get("content")).startswith("\0json:"):
        content = source.parsed(str(content).removeprefix("\0json:")).data
    return Value(row | {"content": content, "tool_calls": source.parsed(row.get("tool_calls")).data})


def _as_list(text: str) -> str:
    """Entries are parted by a line that holds `§`. A file with none that has headings or a list was written by hand."""
    if "§" not in text and re.search(r"(?m)^(#+|[-*]) ", text):
        return text
    entries = [list(filter(str.strip, each.strip().split("\n"))) for each in re.split(r"(?m)^\s*§\s*$", text)]
    return "\n".join("- " + "\n  ".join(lines).removeprefix("- ") for lines in entries if lines)
