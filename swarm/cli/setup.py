"""What `swarm init` asks and tries. Nothing is written until every part has worked."""

import asyncio
import getpass
import logging
import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, TypeVar

import typer
import tzlocal
import yaml
from dotenv import set_key

from swarm.cli import service
from swarm.cli.common import call, note, say
from swarm.config import providers
from swarm.config.document import Document
from swarm.config.load import config_of
from swarm.config.root import Config
from swarm.config.tools import DEFAULT_TOOLSETS
from swarm.core.errors import ConfigError, SwarmError, Unavailable
from swarm.core.text import Json, Masker
from swarm.daemon.doctor import try_model
from swarm.features.chat import meeting

T = TypeVar("T")

_HEADER = "# swarm's configuration. `swarm check` validates it, and ${NAME} reads the .env beside it.\n"
_SOUL = """\
You are {name}'s personal assistant.

- Be direct and friendly.
- Say so when you are unsure, or when something failed.
- Ask before you do anything that cannot be undone.
"""
_HEARTBEAT = """\
# Checklist

<!-- One item a line, such as "- Tell me if https://example.org is down". While there is none, no model is called. -->
"""


class Flags(NamedTuple):
    model: str | None
    provider: str | None
    base_url: str | None
    timezone: str | None
    name: str | None
    chat: str | None
    chat_url: str | None
    owner: str | None
    owner_chat: str | None
    service: bool


def create(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise ConfigError(f"Cannot write {path}: {error.strerror}. Name another file with --config.") from None


class Setup:
    def __init__(self, path: Path, flags: Flags) -> None:
        self._path, self._flags, self._asks = path, flags, not any(flags)
        self._secrets: dict[str, str] = {}  # by variable
        self._met: Json | None = None  # the message that held the code

    def run(self) -> None:
        flags = self._flags
        if not flags.chat and (flags.chat_url or flags.owner or flags.owner_chat):
            raise ConfigError("--chat-url, --owner and --owner-chat go with --chat.")
        logging.disable()  # libraries log addresses that hold tokens
        model = self._until_it_works(self._model)
        zone = self._until_it_works(self._zone)
        name = self._until_it_works(self._name)
        bridges, account, target = self._until_it_works(self._chat)
        agent = {
            "workspace": "./work",
            "tools": [*DEFAULT_TOOLSETS, "schedule", "web_fetch", "shell"],
            "untrusted": {"permissions": dict.fromkeys(("shell", "send_message", "memory", "schedule"), "ask")},
            "heartbeat": {"every": "30m", "active_hours": "08:00-22:00", "deliver": target},
        }
        user = {"owner": True} | ({"accounts": [account]} if account else {})
        data = {"timezone": zone, "models": {"default": model}, "users": {name: user}} | bridges
        self._write(data | {"agents": {"main": agent}, "alerts": target}, name)
        if self._met:
            call("chat.met", **self._met)
        if flags.service or (self._asks and typer.confirm("Write a systemd unit, to keep it running?", err=True)):
            service.install(user=True)
        else:
            note("Start it with `swarm serve`. Then write to it in your chat, or with `swarm chat`.")

    def _until_it_works(self, step: Callable[[], T]) -> T:
        while True:
            before = dict(self._secrets)
            try:
                return step()
            except SwarmError as error:
                text, self._secrets = Masker(self._secrets.values())(str(error)), before
                if not self._asks:
                    raise type(error)(f"{text}\nNothing was written.") from None
                note(f"{text}\nTry again, or leave with Ctrl-C.")

    def _answer(self, question: str, given: str | None, default: str = "") -> str:
        if self._asks:
            return str(typer.prompt(question, default=default, show_default=bool(default), err=True)).strip()
        return (given or default).strip()

    def _secret(self, variable: str, *, is_needed: bool = True) -> str | None:
        """A reference to the variable, whose value is kept for `.env`."""
        value = Document(self._path).variable(variable) or ""
        if self._asks:
            hint = " (Enter keeps the one that is set)" if value else "" if is_needed else " (Enter for none)"
            value = typer.prompt(f"{variable}{hint}", default=value, show_default=False, hide_input=True, err=True)
        if not value.strip():
            if is_needed:
                raise ConfigError(f"{variable} is needed{'' if self._asks else ', in the environment or in .env'}.")
            return None
        self._secrets[variable] = value.strip()
        return f"${{{variable}}}"

    def _checked(self, data: Json) -> Config:
        """A part of the file, with the secrets as they were just given."""

        def filled(value: object) -> object:
            if isinstance(value, dict):
                return {key: filled(each) for key, each in value.items()}
            return next((secret for name, secret in self._secrets.items() if value == f"${{{name}}}"), value)

        return config_of(Document(None, {key: filled(value) for key, value in data.items()}))

    def _model(self) -> Json:
        flags, known = self._flags, Document(self._path).variable
        usual = "anthropic" if known("ANTHROPIC_API_KEY") and not known("OPENAI_API_KEY") else "openai"
        question = "Model provider: openai, anthropic, local, or the URL of a server such as Ollama"
        choice = self._answer(question, flags.base_url or flags.provider, usual)
        url = choice if "://" in choice or flags.base_url else None
        provider = ((flags.provider or "openai") if url else choice).lower()
        default = self._checked({"models": {"default": {"provider": provider}}}).models["default"].model
        if not (name := self._answer("Model", flags.model, "" if url else default)):
            raise ConfigError(f"A server of your own needs the model's name{'' if self._asks else ': --model'}.")
        variable = "MODEL_KEY" if url else f"{provider.upper()}_API_KEY"
        key = None if provider == "local" else self._secret(variable, is_needed=not url and provider in providers.OWN)
        url = url or known(f"{provider.upper()}_BASE_URL")  # the key may be meant for that server alone
        fields = {"provider": provider, "base_url": url, "model": name, "api_key": key}
        model = {field: value for field, value in fields.items() if value}
        note(f"Trying {name}.")
        for finding in asyncio.run(try_model(self._checked({"models": {"default": model}}), "default")):
            text = " ".join(filter(None, [f"{finding.detail.rstrip('.')}.", finding.mend]))
            if finding.verdict == "failed":
                raise Unavailable(text)
            note(text)
        return model

    def _zone(self) -> str | None:
        try:
            usual = tzlocal.get_localzone_name() or "UTC"
        except (LookupError, ValueError):
            usual = "UTC"
        return self._checked({"timezone": self._answer("Time zone", self._flags.timezone, usual)}).timezone

    def _name(self) -> str:
        name = self._answer("Your name", self._flags.name, getpass.getuser())
        return next(iter(self._checked({"users": {name: {}}}).users))

    def _chat(self) -> tuple[Json, str | None, str]:
        """The key `bridges`, the owner's account, and the target by which to reach them."""
        flags = self._flags
        platform = self._answer("Chat: telegram, slack, discord, matrix or none", flags.chat, "none").lower()
        if platform == "none":
            return {}, None, "terminal:main"
        if platform == "email":
            raise ConfigError("E-mail is added to agents.yaml afterwards, as docs/email.md shows. Choose none for now.")
        needs = meeting.needs_of(platform)
        url = self._answer("Its server's URL", flags.chat_url) if "url" in needs else flags.chat_url
        if "url" in needs and not url:
            raise ConfigError(f"{platform} needs its server's URL{'' if self._asks else ': --chat-url'}.")
        tokens = {key: self._secret(f"{platform}_{key}".upper()) for key in needs if key.endswith("token")}
        bridges = {"bridges": {platform: ({"url": url} if url else {}) | tokens}}
        settings = self._checked(bridges).bridges[platform]
        bot = asyncio.run(meeting.name_of_bot(settings))
        owner, chat = flags.owner, flags.owner_chat or (flags.owner if platform == "telegram" else None)
        if owner is None:
            tell = f"Send {bot} this code in a private chat, within {meeting.MINUTES} minutes:"
            message = asyncio.run(meeting.meet_owner(settings, lambda code: note(f"{tell} {code}")))
            owner, chat = message.user, message.chat
            self._met = {"bridge": platform, "user": owner, "chat": chat, "id": message.id}
        elif chat is None:
            raise ConfigError(f"On {platform}, --owner needs --owner-chat. Or leave both out, and send the bot a code.")
        note(f"{bot} knows {owner} as its owner.")
        target = self._checked({"alerts": f"chat:{platform}:{chat}"}).alerts[0]
        return bridges, f"{platform}:{owner}", target

    def _write(self, data: Json, name: str) -> None:
        """agents.yaml comes last, so that a set-up which breaks off can be run again."""
        folder, kept = self._path.parent, self._path.with_name(".env")
        for file, text in (("SOUL.md", _SOUL.format(name=name)), ("HEARTBEAT.md", _HEARTBEAT)):
            if not os.path.lexists(folder / "work" / file):
                create(folder / "work" / file, text)
        try:
            for variable, value in self._secrets.items():
                kept.touch(0o600)
                kept.chmod(0o600)
                if Document(self._path).kept_variables.get(variable) != value:
                    set_key(kept, variable, value)
        except (OSError, UnicodeError) as error:
            raise ConfigError(f"Cannot write {kept}: {getattr(error, 'strerror', 'it is not UTF-8')}.") from None
        create(self._path, _HEADER + yaml.safe_dump(data, sort_keys=False, allow_unicode=True, default_flow_style=None))
        say(str(self._path))
        note(
            f"Its manner is in {folder}/work/SOUL.md."
            + f" Secrets are in {kept}: keep that out of git." * bool(self._secrets)
        )
