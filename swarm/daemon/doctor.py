"""Examines an installation, and says how to fix what is wrong."""

import asyncio
import os
import shlex
import shutil
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from swarm import bus
from swarm.config.extras import install_command
from swarm.config.home import Home
from swarm.config.load import load_config
from swarm.config.root import Config
from swarm.core.errors import ConfigError, Refused, SwarmError
from swarm.core.feature import Feature
from swarm.core.text import excerpt
from swarm.daemon import logs
from swarm.daemon.wiring import CHECK_SECONDS, Finding, checked_tools, wirings
from swarm.models.adapting import described
from swarm.models.base import ModelError
from swarm.models.failures import advice_for
from swarm.models.registry import Providers, chain_of, with_default_model
from swarm.models.route import Route
from swarm.models.trial import Trial
from swarm.models.window import is_local
from swarm.store import is_postgres, kv, open_store, overview

_LOW_DISK_BYTES = 500 * 10**6
_SMALL_WINDOW = 8000  # below this, the default prompt and tools leave a run little room


async def examine(
    path: Path | None, home: Home, features: Sequence[Feature], read_config: Callable[[], Config] | None = None
) -> list[Finding]:
    """A program that embeds the daemon has its own `read_config`, and perhaps no file."""
    try:
        config = read_config() if read_config else load_config(path)
        logs.hide(config.secrets())
        _, warnings = checked_tools(config, features)
    except ConfigError as error:
        skipped = [Finding(check, "skipped", "needs a valid configuration") for check in ("model", "broker", "store")]
        mend = "Correct the file, or set the variable that it names. `swarm check` validates it."
        return [Finding("configuration", "failed", str(error), mend), *_state_folder(home), *skipped]
    without_file = "the program's mapping is valid" if read_config else "no agents.yaml, so the defaults apply"
    findings = [Finding("configuration", "ok", f"{path} is valid" if path else without_file)]
    findings += [Finding("configuration", "warning", warning) for warning in warnings]
    # Permissions come first, as opening the store makes the state folder private.
    findings += [*_state_folder(home), *_config_file(config), *_workspaces(config, home)]
    read = partial(_read_fact, config, home)
    others = asyncio.gather(*(each.examine(config, read) for each in wirings(features) if each.examine))
    models, broker, store = await asyncio.gather(_models(config), _broker(config), _store(config, home))
    return [*findings, *models, broker, store, *(finding for found in await others for finding in found)]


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
    if (kept := config.document.env_file) and kept.is_file() and kept.stat().st_mode & 0o077:
        yield Finding("permissions", "warning", f"{kept} is open to other users", f"chmod 600 {shlex.quote(str(kept))}")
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
    found = await asyncio.gather(*(try_model(config, name) for name in config.models))
    return [finding for findings in found for finding in findings]


async def try_model(config: Config, name: str) -> list[Finding]:
    check, model = f"model {name}", config.models[name]
    if model.provider == "local":
        if find_spec("mistralrs") is None:
            return [Finding(check, "failed", "the local engine is not installed", install_command("local"))]
        return [Finding(check, "ok", f"the local engine is installed; {model.model} was not loaded")]
    providers = Providers()
    trial = Trial(route := providers.route(name, model))
    seconds = CHECK_SECONDS * (5 if is_local(model) else 2)  # a local server may have to load the model first
    try:
        async with asyncio.timeout(seconds):
            await trial.run()
    except (ModelError, TimeoutError) as error:
        failure = error if isinstance(error, ModelError) else ModelError("transient", f"no answer within {seconds:g} s")
        return [Finding(check, "failed", str(failure), f"{advice_for(name, model, failure)}.")]
    finally:
        await providers.close()
    return [_verdict(check, config, route, trial), *_settings(check, route, trial)]


def _verdict(check: str, config: Config, route: Route, trial: Trial) -> Finding:
    model, setting = route.model, partial(route.settings.configured.setting, route.name)
    if trial.used_result:
        window = f", with a window of {route.settings.stated_window:,} tokens" if route.settings.stated_window else ""
        return Finding(check, "ok", f"{model.model} called a tool and answered from its result{window}")
    what = "did not answer from a tool's result" if trial.called else "answers, but did not call a tool"
    mend = (
        f"Set {setting('model')} to a model that is good at tool calls. A local one needs a template that knows them."
    )
    if trial.last.cut:
        mend = f"Its reply ran into the output limit. Raise {setting('max_output_tokens')}."
    with_tools = [config.model_of(agent) for agent in config.agents.values() if agent.tools != [] or agent.mcp]
    is_needed = any(route.name in chain_of(name, config.models) for name in with_tools)
    detail = f"{model.model} {what}. It said: {excerpt(trial.last.text, 200)!r}"
    return Finding(check, "failed" if is_needed and not trial.called else "warning", detail, mend)


def _settings(check: str, route: Route, trial: Trial) -> Iterator[Finding]:
    """What works only because swarm adapted, or will work badly."""
    changes = dict(route.settings.changes)
    stated, configured = route.settings.stated_window, route.settings.configured.context_window
    if trial.lowered_output:
        changes["max_output_tokens"] = trial.lowered_output
    if stated:
        del changes["context_window"]
    if stated and stated < (configured or _SMALL_WINDOW):
        than = f"less than its context_window of {configured:,}" if configured else "which leaves a run little room"
        mend = "Start the server with a larger one: OLLAMA_CONTEXT_LENGTH for Ollama, -c for llama.cpp."
        yield Finding(check, "warning", f"its server's window is {stated:,} tokens, {than}", mend)
    if changes:
        mend = f"To save that request after each start, give the model {described(changes)} under `models`."
        yield Finding(check, "warning", "its server refused a request, and swarm adapted", mend)


async def _broker(config: Config) -> Finding:
    try:
        async with asyncio.timeout(CHECK_SECONDS):
            await bus.probe(config)
    except (SwarmError, TimeoutError) as error:
        mend = "Start the broker, and check the address and credentials in `bus`. `bus: embedded` needs none."
        return Finding("broker", "failed", str(error) or f"no answer within {CHECK_SECONDS:g} s", mend)
    return Finding("broker", "ok", "the bus can be reached")


async def _store(config: Config, home: Home) -> Finding:
    setting = config.store.get_secret_value()
    if _is_anothers(home):
        return Finding("store", "skipped", "the state folder is not this user's", "Run this as the daemon's user.")
    if _is_unmade(setting, home):
        return Finding("store", "ok", f"{home.database} will be made at the first start")
    try:
        async with asyncio.timeout(CHECK_SECONDS):
            damage = await _exercise(setting, home)
    except sqlite3.DatabaseError as error:
        damage = str(error)
    except TimeoutError:
        return Finding("store", "warning", f"not checked within {CHECK_SECONDS:g} s", "Check its disk or server.")
    except SwarmError as error:
        return Finding("store", "failed", str(error), "Check the `store` key, and the disk or server that it names.")
    if damage:
        return Finding("store", "failed", f"it is damaged: {damage}", "Stop the daemon and restore a backup.")
    if (free := shutil.disk_usage(home.path).free) < _LOW_DISK_BYTES:
        return Finding("store", "warning", f"only {free // 10**6} MB are free", f"Free some space for {home.path}.")
    return Finding("store", "ok", "it is sound, and takes writes")


def _is_unmade(setting: str, home: Home) -> bool:
    return not (is_postgres(setting) or home.database.exists())


def _is_anothers(home: Home) -> bool:
    """Then even root must not open the store: the files that this leaves would lock the daemon out."""
    return not _can_write(home.path) or (home.path.exists() and home.path.stat().st_uid != os.geteuid())


async def _read_fact(config: Config, home: Home, name: str) -> Any:
    if _is_anothers(home):
        raise Refused("the state folder is not this user's")
    if _is_unmade(setting := config.store.get_secret_value(), home):
        return None
    store = await open_store(setting, home)
    try:
        return await store.read(kv.get, name)
    finally:
        await store.close()


async def _exercise(setting: str, home: Home) -> str | None:
    store = await open_store(setting, home)
    try:
        await store.write(overview.touch)
        return await store.read(overview.damage)
    finally:
        await store.close()
