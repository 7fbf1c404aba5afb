"""OpenClaw. Newer versions keep in SQLite what older ones kept in files, so both are read."""

import os
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from swarm.core.errors import Refused
from swarm.core.text import Json, fits
from swarm.features.importing import chats, jobs, models, search, servers, source, workspaces
from swarm.features.importing.jobs import Chat
from swarm.features.importing.plan import Agent, Plan
from swarm.features.importing.readers import openclaw_transcripts
from swarm.features.importing.source import Value

_MAX_INCLUDES = 10
_CHAT_KEYS = {
    "telegram": {"token": "botToken"},
    "discord": {"token": "token"},
    "slack": {"token": "botToken", "app_token": "appToken"},
    "matrix": {"url": "homeserver", "token": "accessToken"},
}
_CHAT_VARIABLES = {"token": "BOT_TOKEN", "app_token": "APP_TOKEN"}
_PRICES = {"input": "input", "output": "output", "cached": "cacheRead"}
_TOOLS = {  # swarm's, and the names that stand for it in a list of allowed or denied tools
    "shell": ("exec", "bash", "group:runtime"),
    "web_fetch": ("web_fetch", "group:web", "group:openclaw"),
    "web_search": ("web_search", "group:web", "group:openclaw"),
    "schedule": ("cron", "automations", "group:automation", "group:openclaw"),
    **dict.fromkeys(("read_file", "list_files", "search_files", "send_file"), ("read", "group:fs")),
    "write_file": ("write", "group:fs"),
    "edit_file": ("edit", "group:fs"),
    "delegate": ("sessions_spawn", "group:sessions", "group:openclaw"),
}
_DEFAULTS = "model models userTimezone workspace heartbeat sandbox.mode"
_READ = " ".join(f"agents.defaults.{key}" for key in _DEFAULTS.split())
_READ += """ agents.entries agents.list env secrets auth models channels bindings mcp.servers commands.ownerAllowFrom
    cron.enabled skills.entries skills.load.extraDirs tools.profile tools.allow tools.alsoAllow tools.deny
    tools.exec.security tools.exec.mode tools.web plugins.entries.brave plugins.entries.searxng meta wizard"""


def read(plan: Plan) -> None:
    _Home(plan).read()


class _Home:
    def __init__(self, plan: Plan) -> None:
        self.plan, self.folder, self.part = plan, plan.folder, plan.report.part
        self.database = plan.folder / "state/openclaw.sqlite"
        self.variables = plan.read_env(plan.folder / ".env")
        path = Path(os.environ.get("OPENCLAW_CONFIG_PATH") or plan.folder / "openclaw.json").expanduser()
        written = plan.read_settings(path, {}, _with_includes).data
        inline = (Value(written)["env"] | Value(written)["env.vars"]).entries
        self.variables = {name: each.text for name, each in inline if each.text} | dict(os.environ) | self.variables
        self.config = Value(written, self.variables)
        self.defaults = self.config["agents.defaults"]
        listed = self.config["agents.entries"].entries or [
            (str(each["id"].data), each) for each in self.config["agents.list"].items
        ]
        self.entries = dict(
            sorted(listed, key=lambda each: (each[1]["default"].data is not True, each[0] != "main"))
        ) or {"main": Value()}
        self.agents = {id: plan.add_agent(id) for id in self.entries}
        self.bridges: dict[tuple[str, str], str] = {}  # by platform and account

    def read(self) -> None:
        plan = self.plan
        plan.timezone = plan.zone(self.defaults["userTimezone"])
        for id, agent in self.agents.items():
            self._models(id, agent)
            with self.part(agent.item("tools")):
                self._tools(agent, self.entries[id])
            with self.part(agent.item("web search")):
                self._search(agent)
        plan.report_unread("other settings", self.config, _READ)
        for name, server in self.config["mcp.servers"].entries:
            with self.part(f"MCP server {name}"):
                self._server(name, server)
        for platform, channel in self.config["channels"].entries:
            for account, settings in _accounts(channel) if platform not in ("defaults", "modelByChannel") else ():
                with self.part(f"chat {platform} {account}".removesuffix(" default")):
                    self._chat(platform, account, settings)
        with self.part("owner"):
            plan.owner = list(self._owners())
        chats.settle_owner(plan)
        for id, agent in self.agents.items():
            with self.part(agent.item("workspace")):
                self._files(id, agent)
        with self.part("jobs"):
            for job in self._jobs():
                with self.part(jobs.title_of(job)):
                    self._job(job, job["payload"], job["delivery"])

    def _located(self, written: str) -> Path:
        return source.located(written, self.folder, ".openclaw")

    def _secret(self, written: Value) -> str:
        """A text, or a reference to where it is kept."""
        if not written.entries:
            return written.text
        kind, id = written["source"].word, written["id"].text
        if kind == "env":
            return Value(f"${{{id}}}", self.variables).text
        if kind != "file":
            raise Refused(
                f"its secret comes from the source {kind!r}, which swarm does not run or open. Add it by hand"
            )
        provider = self.config["secrets.providers"].get(written["provider"].text or "default")
        path = self._located(provider["path"].text)
        if provider["mode"].word == "singlevalue":
            return source.read_text(path).strip()
        found = Value(source.read_data(path))
        for key in id.split("/")[1:]:  # a JSON pointer
            found = found.get(key.replace("~1", "/").replace("~0", "~"))
        return found.text

    def _models(self, id: str, agent: Agent) -> None:
        names, own, usual = [], self.entries[id]["model"], self.defaults["model"]
        chosen = own or usual
        for entry in filter(None, (chosen["primary"] if chosen.entries else chosen, *chosen["fallbacks"].items)):
            with self.part(agent.item(f"model {entry.data}")):
                names.append(models.add(self.plan, self._model(id, entry.text)))
        models.assign(self.plan, agent, names)

    def _model(self, id: str, reference: str) -> Json:
        aliases = {each["alias"].word: name for name, each in self.defaults["models"].entries}
        provider, _, name = aliases.get(reference.lower(), reference).partition("/")
        server = self.config["models.providers"].get(provider)
        about = next((each for each in server["models"].items if each["id"].text == name), Value())
        key = self._secret(server["apiKey"])
        key = (
            source.Secret(self.variables[key], key) if key in self.variables else key or self._stored_key(id, provider)
        )
        url, api = server["baseUrl"].text, (about["api"] or server["api"]).word
        settings = models.settings_of(provider, name, Value(self.variables), url, key, api)
        window, most = about["contextWindow"].number, about["maxTokens"].number
        prices = {own: each for own, key in _PRICES.items() if (each := about["cost"][key].data) is not None}
        return settings | {
            "context_window": window,
            "max_output_tokens": most if most and window and most <= window // 4 else None,
            "price": prices if any(prices.values()) else None,
            "images": "image" in about["input"].words or None,
            "headers": models.headers_of(server["headers"]),
        }

    def _stored_key(self, id: str, provider: str) -> str:
        with self.part("stored keys"):
            for _, each in (entry for store in self._key_stores(id) for entry in store["profiles"].entries):
                if each["provider"].word == provider.lower() and each["type"].word == "api_key":
                    return self._secret(each["keyRef"] or each["key"])
        return ""

    def _key_stores(self, id: str) -> Iterator[Value]:
        """An agent's own, the default agent's, and the shared one."""
        for folder in (self.folder / "agents" / each / "agent" for each in (id, next(iter(self.entries)))):
            with source.open_database(folder / "openclaw-agent.sqlite") as database:
                yield from [source.parsed(row.get("store_json")) for row in database.rows("auth_profile_store")]
            yield Value(source.read_data(folder / "auth-profiles.json"))
        with source.open_database(self.database) as database:
            rows = database.rows("config_machine_state", "WHERE state_key = 'authProfiles.store'")
            yield from [source.parsed(row["value_json"]) for row in rows]

    def _tools(self, agent: Agent, entry: Value) -> None:
        policies = [self.config["tools"], entry["tools"]]
        is_narrow = (entry["tools.profile"] or self.config["tools.profile"]).word in ("minimal", "messaging")

        def has(names: tuple[str, ...]) -> bool:
            def is_in(listed: Value) -> bool:
                return any(fits(each.lower(), name) for each in listed.words for name in names)

            is_given = not is_narrow or any(is_in(each["alsoAllow"]) for each in policies)
            return is_given and all(
                (is_in(each["allow"]) or not each["allow"]) and not is_in(each["deny"]) for each in policies
            )

        agent.denied = [own for own, names in _TOOLS.items() if not has(names)]
        agent.denied += ["shell"] * any(
            "deny" in (each["exec.security"].word, each["exec.mode"].word) for each in policies
        )
        agent.denied += ["web_fetch"] * (not self.config["tools.web.fetch.enabled"].flag(True))
        agent.tools = ["schedule", "web_fetch", *["shell"] * bool(self.config)]
        sandbox = (entry["sandbox.mode"] or self.defaults["sandbox.mode"]).word
        if sandbox not in ("", "off") and "shell" not in agent.denied:
            agent.denied.append("shell")
            self.plan.report.left_out(agent.item("shell"), "it ran in a sandbox. Set a `backend`, and list `shell`")

    def _search(self, agent: Agent) -> None:
        service, plugins = self.config["tools.web.search"], self.config["plugins.entries"]
        variables = Value(self.variables)
        if service["enabled"].flag(True):
            key = plugins["brave.config.webSearch.apiKey"] or service["apiKey"] or variables["BRAVE_API_KEY"]
            url = plugins["searxng.config.webSearch.baseUrl"] or variables["SEARXNG_BASE_URL"]
            search.add(self.plan, agent, service["provider"].word, self._secret(key), url.text)

    def _server(self, name: str, server: Value) -> None:
        """An agent whose tools were chosen by hand is not given it."""
        filters = {key: server["toolFilter"][key].words for key in ("include", "exclude")}
        timeout = (milliseconds := server["requestTimeoutMs"].number) and jobs.duration(milliseconds)
        agents = []
        for id, agent in self.agents.items():
            tools = self.config["tools"] | self.entries[id]["tools"]
            is_denied = any(each in ("bundle-mcp", "*") or each.startswith(name) for each in tools["deny"].words)
            if is_denied or tools["allow"] or tools["profile"].word == "minimal":
                self.plan.report.left_out(agent.item(f"use of {name}"), "its tools are limited. Add it to its `mcp`")
            else:
                agents.append(agent)
        servers.add(self.plan, agents, name, server, timeout=timeout, **filters)

    def _chat(self, platform: str, account: str, channel: Value) -> None:
        if not channel["enabled"].flag(True):
            raise Refused("it is switched off")
        chats.require_platform(platform, _CHAT_KEYS)
        settings: Json = {own: self._secret(channel[key]) for own, key in _CHAT_KEYS[platform].items()}
        if channel["tokenFile"]:
            settings["token"] = source.read_text(self._located(channel["tokenFile"].text)).strip()
        for own, name in _CHAT_VARIABLES.items() if account == "default" else ():
            settings[own] = settings.get(own) or self.variables.get(f"{platform.upper()}_{name}")
        policy = (channel["dmPolicy"] or channel["dm.policy"]).word if channel["dm.enabled"].flag(True) else "disabled"
        allowed = [*channel["allowFrom"].words, *channel["dm.allowFrom"].words, *["*"] * (policy == "open")]
        if policy in ("allowlist", "disabled"):
            allowed, settings["pairing"] = allowed * (policy != "disabled"), False
        else:
            allowed += self._paired(platform, account)
        agent, settings["routes"], barred = self._routing(platform, account)
        allowed = [each for each in allowed if chats.plain_id(platform, each) not in barred]
        name = self.bridges[platform, account] = chats.add(self.plan, agent, platform, settings, allowed, account)
        limits = (channel[key] for key in ("groups", "guilds", "channels", "rooms", "groupAllowFrom"))
        chats.report_limits(self.plan, name, channel["groupPolicy"].word == "disabled", *limits)

    def _paired(self, platform: str, account: str) -> Iterator[str]:
        with self.part(f"paired users on {platform}"):
            for name in (f"{platform}-{account}", *[platform] * (account == "default")):
                paired = Value(source.read_data(self.folder / f"credentials/{name}-allowFrom.json"))
                yield from paired["allowFrom"].words
            with source.open_database(self.database) as database:
                rows = database.rows(
                    "channel_pairing_allow_entries", "WHERE channel_key = ? AND account_id = ?", platform, account
                )
                yield from (str(row["entry"]) for row in rows)

    def _routing(self, platform: str, account: str) -> tuple[Agent, dict[str, str], set[str]]:
        """The agent that answers, those of single chats, and the users who would reach another agent than they did."""
        chosen: dict[str, Agent] = {}  # by the account that a binding names
        routes, barred = {}, set()
        for binding in self.config["bindings"].items:
            match, agent = binding["match"], self.agents.get(binding["agentId"].text)
            if not agent or match["channel"].word != platform:
                continue
            if (named := match["accountId"].text or "default") not in (account, "*"):
                continue
            peer = chats.plain_id(platform, match["peer.id"].text)
            is_private = match["peer.kind"].word in ("direct", "dm")
            if not any(match[key] for key in ("peer", "guildId", "teamId", "roles")):
                chosen.setdefault(named, agent)
            elif peer not in ("", "*") and (platform == "telegram" or not is_private):
                routes[peer.replace(":topic:", "/")] = agent.name
            else:
                barred.add(peer)
                why = "`routes` go by a chat's id" + f", so {peer} is not let in" * (is_private and peer != "*")
                self.plan.report.left_out(f"a route to {agent.name} on {platform}", why)
        return chosen.get(account) or chosen.get("*") or self.plan.agents["main"], routes, barred

    def _owners(self) -> Iterator[str]:
        """swarm has one owner, and two ids on one platform may be two people."""
        named = [each.partition(":")[::2] for each in self.config["commands.ownerAllowFrom"].words]
        if len(dict(named)) == len(named):
            for (platform, _), bridge in self.bridges.items():
                yield from (f"{bridge}:{chats.plain_id(platform, id)}" for where, id in named if where == platform)

    def _files(self, id: str, agent: Agent) -> None:
        folder, entry = self.folder, self.entries[id]
        written = entry["workspace"].text or (
            self.defaults["workspace"].text or "workspace" if agent.name == "main" else f"workspace-{id}"
        )
        workspace = self._located(written)
        workspaces.read(self.plan, agent, workspace)
        agent.skills = [
            workspace / "skills",
            workspace / ".agents/skills",
            folder / "skills",
            folder / f"agents/{id}/agent/workshop-skills",
        ]
        switched_off = [name for name, each in self.config["skills.entries"].entries if not each["enabled"].flag(True)]
        agent.unwanted_skills = dict.fromkeys(switched_off, "switched off")
        further = [self._located(each.text) for each in self.config["skills.load.extraDirs"].items]
        if further := further + list(filter(Path.is_dir, [folder.parent / ".agents/skills"])):
            agent.settings["skills"] = {"folders": list(map(str, further))}
        agent.archives += [
            partial(each, self.plan, folder / "agents" / id, self._bridge) for each in openclaw_transcripts.READERS
        ]
        with self.part(agent.item("heartbeat")):
            if entry["heartbeat"] or (
                agent.name == "main" and not any(each["heartbeat"] for each in self.entries.values())
            ):
                self._heartbeat(id, self.defaults["heartbeat"] | entry["heartbeat"], workspace)

    def _heartbeat(self, id: str, beat: Value, workspace: Path) -> None:
        if re.fullmatch(r"0+[a-z]*", every := beat["every"].word or "30m"):
            return
        hours, target = beat["activeHours"], beat["target"].word
        span = hours["start"] and hours["end"] and f"{hours['start'].text}-{hours['end'].text}"
        zone = None if hours["timezone"].word in ("user", "local") else self.plan.zone(hours["timezone"])
        to = [self._chat_of(target, beat)] if target not in ("", "last", "none", "owner") else []
        checklist = self._checklist(id) or self.plan.read_notes(workspace / "HEARTBEAT.md", workspace)
        checklist += f"\n{beat['prompt'].text}" * ("HEARTBEAT.md" not in beat["prompt"].text)
        timing = {"every": every + "m" * every.isdigit(), "active_hours": span or None}
        jobs.add_heartbeat(self.plan, self.agents[id], checklist, to, zone, **timing)

    def _checklist(self, id: str) -> str:
        with self.part(self.agents[id].item("checklist")), source.open_database(self.database) as database:
            beats = [row for row in database.rows("cron_jobs") if row.get("payload_kind") == "heartbeat"]
            ours = [row["job_id"] for row in beats if (row.get("agent_id") or next(iter(self.agents))) == id]
            return "\n".join(
                str(row["content"] or "") for row in database.rows("cron_job_scratch") if row["job_id"] in ours
            )
        return ""

    def _jobs(self) -> list[Value]:
        found: dict[str, Value] = {}
        with self.part("jobs"):
            older = jobs.listed(Value(source.read_data(self.folder / "cron/jobs.json")))
            found = {(job["id"] or job["jobId"]).text or str(place): job for place, job in enumerate(older)}
        with self.part("jobs"), source.open_database(self.database) as database:
            for row in database.rows("cron_jobs"):
                columns = {"id": row["job_id"], "enabled": row.get("enabled"), "agentId": row.get("agent_id")}
                found[row["job_id"]] = source.parsed(row.get("job_json")) | Value(
                    {key: each for key, each in columns.items() if each is not None}
                )
        return list(found.values())

    def _job(self, job: Value, payload: Value, delivery: Value) -> None:
        kind = payload["kind"].word
        if kind == "heartbeat" or job["declarationKey"] or "[managed-by=" in job["description"].text:  # OpenClaw's own
            return
        if kind not in ("agentturn", "systemevent") or job["trigger"]:
            raise Refused(
                "it runs a command or a script. A heartbeat's `check` can do that" if kind else "it is damaged"
            )
        if payload["toolsAllow"].data not in (None, ["*"]) and not payload["toolsAllowIsDefault"].flag():
            raise Refused("it may use only some tools, and a schedule of swarm's has all its agent's")
        if not self.config["cron.enabled"].flag(True):
            raise Refused("cron is switched off")
        if not (agent := self.agents.get(job["agentId"].text or next(iter(self.agents)))):
            raise Refused(f"there is no agent {job['agentId'].text}")
        to, channel = [], delivery["channel"].word
        if delivery["mode"].word == "webhook":
            self.plan.report.left_out(f"delivery of {jobs.title_of(job)}", "add its webhook under `webhooks.outgoing`")
        elif delivery["mode"].word != "none":
            to = [self._chat_of(channel, delivery)] if channel not in ("", "last") else jobs.owners_chat(self.plan)
        user = openclaw_transcripts.user_of(job["sessionKey"].text, self._bridge)
        jobs.add(self.plan, agent, job, (payload["message"] or payload["text"]).text, to, user)
        if payload["model"]:
            self.plan.report.left_out(f"model of {jobs.title_of(job)}", "it has its agent's")

    def _bridge(self, platform: str, account: str = "") -> str:
        first = next((name for (each, _), name in self.bridges.items() if each == platform), platform)
        return self.bridges.get((platform, account or "default"), first)

    def _chat_of(self, platform: str, delivery: Value) -> Chat:
        chat, _, topic = delivery["to"].text.partition(":topic:")
        chat = "" if chat.startswith("user:") and platform != "telegram" else chat
        return Chat(self._bridge(platform, delivery["accountId"].text), chat, topic or delivery["threadId"].text)


def _accounts(channel: Value) -> list[tuple[str, Value]]:
    """Each inherits the channel's settings, but not its token."""
    secrets = ("botToken", "token", "tokenFile", "appToken", "accessToken")
    shared = channel | Value(dict.fromkeys(secrets))
    accounts = {"default": channel} if any(map(channel.get, secrets)) or not channel["accounts"] else {}
    for name, each in channel["accounts"].entries:
        accounts[name] = accounts.get(name, shared) | each if Value(channel["enabled"].data).flag(True) else channel
    return list(accounts.items())


def _with_includes(path: Path) -> Any:
    """A mapping with `$include` stands for the files that it names, merged, with its own keys on top."""
    count = 0

    def filled(data: Any, folder: Path, depth: int) -> Any:
        nonlocal count
        if isinstance(data, list):
            return [filled(each, folder, depth) for each in data]
        if not isinstance(data, dict):
            return data
        whole: Any = {}
        for file in (folder / each.text for each in Value(data.get("$include")).items):
            if depth >= _MAX_INCLUDES or (count := count + 1) > _MAX_INCLUDES**2:
                raise Refused(f"{file} includes itself, or too many files are included")
            if not file.is_file():
                raise Refused(f"it includes {file}, which is missing")
            whole = _merged(whole, filled(source.read_data(file), file.parent, depth + 1))
        own = {key: filled(each, folder, depth) for key, each in data.items() if key != "$include"}
        return _merged(whole, own) if own else whole

    return filled(source.read_data(path), path.parent, 0)


def _merged(base: Any, top: Any) -> Any:
    if isinstance(base, dict) and isinstance(top, dict):
        return base | {key: _merged(base.get(key), each) for key, each in top.items()}
    return base + top if isinstance(base, list) and isinstance(top, list) else top
