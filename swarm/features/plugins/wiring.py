"""Plug-ins: the user's modules of `@tool` functions."""

import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout
from dataclasses import replace
from functools import partial
from hashlib import sha256
from importlib import import_module, invalidate_caches
from importlib.metadata import entry_points
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType

from swarm.config.root import Config
from swarm.config.tools import DEFAULT_TOOLSETS
from swarm.core.errors import ConfigError
from swarm.core.text import encoding_of
from swarm.daemon.wiring import Wiring
from swarm.tools.contained import contained
from swarm.tools.registry import Tool

ENTRY_POINTS = "swarm.tools"
_left_out: list[str] = []  # warnings of the latest load: looking for entry points is too slow to do twice


def _load(config: Config) -> tuple[list[Tool], list[str]]:
    """The plug-ins' tools, and warnings. A broken one is an error if it is named, and left out if only installed."""
    found: dict[int, Tool] = {}  # by identity, as a tool may be reached in two ways
    warnings = []
    folder = config.document.folder or Path.cwd()
    for index, name in enumerate(config.plugins):
        toolset = Path(name).stem if name.endswith(".py") else name.rpartition(".")[2]
        try:
            found = dict(_tools_of(partial(_named, name, folder), toolset)) | found
        except ConfigError as error:
            raise config.document.error(("plugins", index), f"cannot load {name}: {error}") from None
    for point in entry_points(group=ENTRY_POINTS):
        try:
            found = dict(_tools_of(point.load, point.name)) | found
        except ConfigError as error:
            warnings.append(f"The installed plug-in {point.name} ({point.value}) is left out: {error}")
    return list(found.values()), warnings


def _tools_of(load: Callable[[], object], toolset: str) -> Iterator[tuple[int, Tool]]:
    try:
        with redirect_stdout(sys.stderr):  # standard output is for data
            loaded = load()
    except (Exception, SystemExit) as error:
        raise ConfigError(_explain(error)) from None
    members = vars(loaded).values() if isinstance(loaded, ModuleType) else [loaded]
    if not (tools := [each for each in members if isinstance(each, Tool)]):
        raise ConfigError("it has no tools. Mark functions with `@tool`, from `swarm`.")
    # A file that happens to be called memory.py must not give its tools to every agent.
    default = None if toolset in DEFAULT_TOOLSETS else toolset
    for each in tools:
        yield id(each), replace(contained(each), toolset=each.toolset or default)


def _named(name: str, folder: Path) -> ModuleType:
    if name.endswith(".py"):
        return _from_file(folder / Path(name).expanduser())
    for beside in (folder / f"{name}.py", folder / name / "__init__.py"):
        if beside.is_file():
            return _from_file(beside)
    invalidate_caches()
    return import_module(name)


def _from_file(path: Path) -> ModuleType:
    """A file runs once for each content that it has, so a reload takes up changes and otherwise keeps its state."""
    if not path.is_file():
        raise ConfigError(f"there is no file {path}. Paths are relative to the configuration file.")
    source = path.read_bytes()
    name = f"swarm_plugin_{sha256(bytes(path.resolve()) + source).hexdigest()[:12]}"
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))  # last, so that a file beside it cannot take a library's place
    invalidate_caches()
    if name not in sys.modules:
        spec = spec_from_file_location(name, path, submodule_search_locations=[str(path.parent)])
        assert spec is not None
        module = sys.modules[name] = module_from_spec(spec)
        try:
            text = source if (encoding := encoding_of(source)) == "utf-8" else source.decode(encoding)
            exec(compile(text, path, "exec"), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _explain(error: BaseException) -> str:
    """The error, and the line of the user's own code that it came from."""
    what = str(error) if isinstance(error, ConfigError) else f"{type(error).__name__}: {error}"
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.name == "<module>"]
    return f"{what} ({frames[-1].filename}, line {frames[-1].lineno})" if frames else what


def tools(config: Config) -> list[Tool]:
    found, _left_out[:] = _load(config)
    return found


WIRING = Wiring(tools=tools, check=lambda *_: _left_out)
