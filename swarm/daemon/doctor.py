"""Examines an installation, and says how to mend what is wrong."""

import asyncio
import os
import shlex
import shutil
import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

from swarm import bus
from swarm.config.bridges import Bridge
from swarm.config.home import Home
from swarm.config.load import load_config
from swarm.config.models import Model
from swarm.config.root import Config
from swarm.core.conversation import Conversation
from swarm.core.entries import Message, Setup
from swarm.core.errors import ConfigError, SwarmError
from swarm.daemon import features, logs
from swarm.models.base import Failure, ModelError
from swarm.models.registry import Providers, encoder_for, with_default_model
from swarm.store import open_store, overview

PATIENCE_SECONDS = 60.0
_LOW_DISK_BYTES = 500 * 10**6
_REPLY_TOKENS = 16
_MODEL_MENDS: dict[Failure, str] = {
    "key": "Check its `api_key`, and that the key may use this model.",
    "billing": "Add credit to the account, or raise its spending limit.",
    "rate_limit": "Try again later, or ask the provider for a higher rate limit.",
    "transient": "Check its `base_url`, and that the server is running and can be reached from here.",
}


@dataclass(slots=True)
class Finding:
    check: str
    verdict: Literal["ok", "warning", "failed", "skipped"]
    detail: str
    mend: str | None = None

    def __post_init__(self) -> None:
        self.detail = logs.masked(self.detail)


async def examine(path: Path | None, home: Home) -> list[Finding]:
    try:
        config = load_config(path)
        logs.hide(config.secrets())
        warnings = features.warnings(config, features.toolbox(config))
    except ConfigError as error:
        skipped = [Finding(check, "skipped", "needs a valid configuration") for check in ("model", "broker", "store")]
        mend = "Correct the file, or set the variable that it names. `swarm check` validates it."
        return [Finding("configuration", "failed", str(error), mend), *_state_folder(home), *skipped]
    findings = [Finding("configuration", "ok", f"{path} is valid" if path else "no agents.yaml, so the defaults apply")]
    findings += [Finding("configuration", "warning", warning) for warning in warnings]
    # Permissions come first, as opening the store makes the state folder private.
    findings += [*_state_folder(home), *_config_file(config), *_workspaces(config, home)]
    bridges = asyncio.gather(*(_bridge(f"bridge {name}", bridge) for name, bridge in config.bridges.items()))
    models, broker, store = await asyncio.gather(_models(config), _broker(config), _store(config, home))
    return [*findings, *models, broker, store, *await bridges]


def _state_folder(home: Home) -> Iterator[Finding]:
    folder = shlex.quote(str(home.path))
    if not _can_write(home.path):
        mend = f"Run as its owner, take it over with `sudo chown -R $USER {folder}`, or name another with --home."
        yield Finding("permissions", "failed", f"the state folder {home.path} cannot be written", mend)
    elif home.path.exists() and home.path.stat().st_mode & 0o077:
        detail = f"the state folder {home.path} is open to other users"
        yield Finding("permissions", "warning", detail, f"chmod 700 {folder}")
    else:
        yield Finding("permissions", "ok", f"the state folder {home.path} is private and can be written")


def _config_file(config: Config) -> Iterator[Finding]:
    if (path := config.document.path) is None:
        return
    mode, written = path.stat().st_mode, str(config.document.data)
    if mode & 0o002:
        detail = f"anyone can change {path}, and so run commands as the daemon"
        yield Finding("permissions", "failed", detail, f"chmod o-w {shlex.quote(str(path))}")
    if mode & 0o044 and any(secret and secret in written for secret in config.secrets()):
        mend = f"Write ${{NAME}} in its place, or `chmod 600 {shlex.quote(str(path))}`."
        yield Finding("permissions", "warning", f"{path} holds a secret, and other users can read it", mend)


def _workspaces(config: Config, home: Home) -> Iterator[Finding]:
    for name, agent in config.agents.items():
        if not _can_write(folder := agent.workspace or home.workspace(name)):
            mend = "Make it a folder that the daemon's user owns. Under systemd, run `swarm service install` again."
            yield Finding("permissions", "failed", f"the workspace of {name}, {folder}, cannot be written", mend)


def _can_write(folder: Path) -> bool:
    """Whether the folder can be written, or else made."""
    existing = _nearest(folder)
    return existing.is_dir() and os.access(existing, os.W_OK | os.X_OK)


def _nearest(path: Path) -> Path:
    return next(each for each in (path, *path.parents) if os.access(each, os.F_OK))


async def _models(config: Config) -> list[Finding]:
    try:
        config = with_default_model(config, allow_local=False)
    except ConfigError as error:
        return [Finding("model", "failed", "`swarm serve` would not start", str(error))]
    logs.hide(config.secrets())
    return await asyncio.gather(*(_model(f"model {name}", name, model) for name, model in config.models.items()))


async def _model(check: str, name: str, model: Model) -> Finding:
    if model.provider == "local":
        if find_spec("mistralrs") is None:
            return Finding(check, "failed", "the local engine is not installed", "pip install 'swarm-daemon[local]'")
        return Finding(check, "ok", f"the local engine is installed; {model.model} was not loaded")
    providers = Providers()
    try:
        provider = providers.get(name, model)
        encoder = encoder_for(provider.target, Setup("This is a test of the connection.", [], ""))
        encoder.catch_up(Conversation([Message("Say OK.")]))
        async with asyncio.timeout(PATIENCE_SECONDS):
            await provider.complete(encoder.request(None, _REPLY_TOKENS, tools=False).body, lambda _: None)
    except ModelError as error:
        mend = _MODEL_MENDS.get(error.kind, "Check its `model` and `base_url`: most servers' addresses end in /v1.")
        return Finding(check, "failed", str(error), mend)
    except TimeoutError:
        return Finding(check, "failed", f"no answer within {PATIENCE_SECONDS:g} s", _MODEL_MENDS["transient"])
    finally:
        await providers.close()
    return Finding(check, "ok", f"{model.model} answers")


async def _broker(config: Config) -> Finding:
    try:
        async with asyncio.timeout(PATIENCE_SECONDS):
            await bus.probe(config)
    except (SwarmError, TimeoutError) as error:
        mend = "Start the broker, and check the address and credentials in `bus`. `bus: embedded` needs none."
        return Finding("broker", "failed", str(error) or f"no answer within {PATIENCE_SECONDS:g} s", mend)
    return Finding("broker", "ok", "the bus can be reached")


async def _bridge(check: str, bridge: Bridge) -> Finding:
    from swarm.bridges import platforms

    try:
        async with asyncio.timeout(PATIENCE_SECONDS):
            bot = await platforms.find(bridge.platform).probe(bridge)
    except Exception as error:  # an adapter from another package may raise anything
        mend = "Check its `token` and `url`, and that the platform can be reached from here."
        return Finding(check, "failed", str(error) or f"no answer within {PATIENCE_SECONDS:g} s", mend)
    if bot is None:
        return Finding(check, "skipped", f"{bridge.platform} has no test. `swarm status` shows its connection")
    return Finding(check, "ok", f"{bridge.platform} knows it as {bot}")


async def _store(config: Config, home: Home) -> Finding:
    setting = config.store.get_secret_value()
    if not _can_write(home.path) or (home.path.exists() and home.path.stat().st_uid != os.geteuid()):
        # Even root must not open it: the files that this leaves would lock the daemon out.
        return Finding("store", "skipped", "the state folder is not this user's", "Run this as the daemon's user.")
    if setting.strip().lower() == "sqlite" and not home.database.exists():
        return Finding("store", "ok", f"{home.database} will be made at the first start")
    try:
        async with asyncio.timeout(PATIENCE_SECONDS):
            damage = await _exercise(setting, home)
    except sqlite3.DatabaseError as error:
        damage = str(error)
    except TimeoutError:
        return Finding("store", "warning", f"not checked within {PATIENCE_SECONDS:g} s", "Check its disk or server.")
    except SwarmError as error:
        return Finding("store", "failed", str(error), "Check the `store` key, and the disk or server that it names.")
    if damage:
        return Finding("store", "failed", f"it is damaged: {damage}", "Stop the daemon and restore a backup.")
    if (free := shutil.disk_usage(home.path).free) < _LOW_DISK_BYTES:
        return Finding("store", "warning", f"only {free // 10**6} MB are free", f"Free some space for {home.path}.")
    return Finding("store", "ok", "it is sound, and takes writes")


async def _exercise(setting: str, home: Home) -> str | None:
    store = await open_store(setting, home)
    try:
        await store.write(overview.touch)
        return await store.read(overview.damage)
    finally:
        await store.close()
