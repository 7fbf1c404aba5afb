"""The entry point, and the commands that belong to no feature."""

import io
import os
import sys
from importlib import import_module
from keyword import iskeyword

from swarm.core.errors import ConfigError, Refused, SwarmError, suggest
from swarm.core.feature import Feature
from swarm.core.version import VERSION
from swarm.features import FEATURES

TYPE_CHECKING = False  # as in `swarm/__init__.py`
if TYPE_CHECKING:
    from typer._click import Command

_FRAME = Feature(
    "swarm.cli",
    commands={
        "init": ("init", "Set up an assistant, or write a commented agents.yaml."),
        "check": ("check", "Validate the configuration."),
        "run": ("run", "Run one task to its end, showing each step."),
        "serve": ("serve", "Run the daemon."),
        "submit": ("submit", "Store a task and print its id."),
        "wait": ("runs", "Print a run's result when it ends."),
        "show": ("runs", "Print a run's result as it stands."),
        "runs": ("runs", "List runs, newest first."),
        "cancel": ("control", "Stop a run and all below it."),
        "resume": ("control", "Continue an exhausted or failed run."),
        "steer": ("control", "Put a message before a run's next turn."),
        "usage": ("runs", "Show iterations, tokens and cost."),
        "status": ("status", "Show the daemon, queue and next ticks."),
        "reload": ("status", "Apply a changed agents.yaml."),
        "doctor": ("doctor", "Check the installation and say how to mend it."),
        "service": ("service", "Install a systemd unit."),
    },
)
COMMANDS = {
    name: (f"{each.package}.{module}", about)
    for each in (_FRAME, *FEATURES)
    for name, (module, about) in each.commands.items()
}

# These two may stand before or after the command's name.
_PATH_FLAGS = {"--config": "SWARM_CONFIG", "--home": "SWARM_HOME"}
_HELP = """Usage: swarm [--config FILE] [--home FOLDER] COMMAND [ARGS]...

Runs LLM agents unattended.

Options:
  --config FILE   The configuration (SWARM_CONFIG; default ./agents.yaml).
  --home FOLDER   The state folder (SWARM_HOME; default ~/.local/state/swarm).
  --version       Print the version.
  --help          Print this, or a command's own help.

Commands:
"""


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # an answer is not lost to a locale that lacks one of its letters
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        _dispatch(_take_path_flags(sys.argv[1:]))
    except SwarmError as error:
        print(f"swarm: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, ConfigError | Refused) else 1)


def _dispatch(words: list[str]) -> None:
    name = words[0] if words else "--help"
    if name == "--version":
        print(f"swarm {VERSION}")
    elif name == "help" and words[1:]:
        _dispatch([*words[1:], "--help"])
    elif name in ("--help", "-h", "help"):
        print(_HELP + "\n".join(f"  {name:<11} {about}" for name, (_, about) in COMMANDS.items()))
    elif name not in COMMANDS:
        raise ConfigError(f"There is no command {name!r}. {suggest(name, COMMANDS)}")
    elif name in ("submit", "serve"):  # these have parsers of their own
        getattr(import_module(f"swarm.cli.{name}"), name)(words[1:])
    else:
        parser_of(name).main(words[1:], f"swarm {name}", help_option_names=["-h", "--help"])


def parser_of(name: str) -> "Command":
    import typer

    app = target = getattr(import_module(COMMANDS[name][0]), name + "_" * iskeyword(name))
    if not isinstance(target, typer.Typer):
        app = typer.Typer(add_completion=False, rich_markup_mode=None)
        app.command()(target)
    return typer.main.get_command(app)


def _take_path_flags(words: list[str]) -> list[str]:
    """Move `--config` and `--home` from the command line to the environment, where every command looks."""
    rest: list[str] = []
    remaining = iter(words)
    for word in remaining:
        flag, equals, value = word.partition("=")
        if word == "--":
            rest += [word, *remaining]
        elif flag not in _PATH_FLAGS:
            rest.append(word)
        elif value := value if equals else next(remaining, ""):
            os.environ[_PATH_FLAGS[flag]] = value
        else:
            raise ConfigError(f"{flag} needs a path.")
    return rest
