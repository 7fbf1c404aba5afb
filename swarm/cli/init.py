"""`swarm init`."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from swarm.cli.common import note, say
from swarm.cli.setup import Flags, Setup, create
from swarm.core.errors import ConfigError

TEMPLATE = """\
# swarm's configuration. `swarm check` validates it. Every key but an agent's name has a default.
# Paths are relative to this file, and ${NAME} reads an environment variable, or a line of .env beside this file.

# With no model here, swarm uses OPENAI_API_KEY or ANTHROPIC_API_KEY. With neither, `swarm run` downloads a
# small local model. To choose one, remove the "# " before these lines:
# models:
#   default:
#     provider: openai                    # any compatible server; or anthropic, or local
#     base_url: http://127.0.0.1:11434/v1
#     model: qwen3:8b
#     api_key: ${MODEL_KEY}               # leave it out if the server needs none
#     context_window: 32000               # a local server is asked for its own

agents:
  main:
    instructions: You are a careful assistant.
    workspace: ./work                     # the file tools see this folder and nothing else
    budget:
      iterations: 90                      # turns of the model in one run; also tokens, cost, seconds, tool_calls
    children:                             # the sub-agents that `delegate` starts
      iterations: 50                      # for each child, apart from its parent's
      depth: 2
      concurrent: 8
    # The shell is off until it is listed. Then each command waits for `swarm approve`, unless it is allowed.
    # Commands run with your rights; `backend: sandbox` confines them.
    # tools: [files, memory, session_search, skills, recall, delegate, shell]
    # permissions: {shell: allow}
    untrusted:                            # once a conversation has read a web page, an attachment or the like
      permissions: {shell: ask, send_message: ask, memory: ask, schedule: ask}

limits:
  concurrent_runs: 256
"""


def init(
    model: Annotated[str | None, typer.Option(help="The model's name at its provider.")] = None,
    provider: Annotated[str | None, typer.Option(help="openai, anthropic or local.")] = None,
    base_url: Annotated[str | None, typer.Option(help="A server of your own. Any key for it is in MODEL_KEY.")] = None,
    timezone: Annotated[str | None, typer.Option(help="An IANA time zone. By default the host's.")] = None,
    name: Annotated[str | None, typer.Option(help="The owner's name. By default your login.")] = None,
    chat: Annotated[str | None, typer.Option(help="telegram, slack, discord or matrix.")] = None,
    chat_url: Annotated[str | None, typer.Option(help="Where its API is. Matrix needs its homeserver.")] = None,
    owner: Annotated[str | None, typer.Option(help="Your id there. Without it, you send the bot a code.")] = None,
    owner_chat: Annotated[str | None, typer.Option(help="With --owner: the id of your private chat.")] = None,
    service: Annotated[bool, typer.Option("--service", help="Also write a unit for your own systemd.")] = False,
    template: Annotated[bool, typer.Option("--template", help="Only write a commented agents.yaml.")] = False,
) -> None:
    """Set up an assistant here, or where --config says. An existing agents.yaml is never overwritten.

    On a terminal it asks. With flags it asks nothing, and takes secrets from the environment or .env: OPENAI_API_KEY,
    ANTHROPIC_API_KEY, or the chat's, such as TELEGRAM_TOKEN. With neither, it writes a commented agents.yaml.
    """
    path = Path(os.environ.get("SWARM_CONFIG") or "agents.yaml").expanduser().absolute()
    if os.path.lexists(path):
        raise ConfigError(f"{path} already exists, and was left as it is. Name a new file with --config.")
    flags = Flags(model, provider, base_url, timezone, name, chat, chat_url, owner, owner_chat, service)
    if template and any(flags):
        raise ConfigError("--template goes with no other flag.")
    if any(flags) or (not template and os.isatty(0) and os.isatty(1)):
        Setup(path, flags).run()
        return
    create(path, TEMPLATE)
    with suppress(OSError):  # `swarm check` then says what is wrong with it
        path.with_name("work").mkdir()
    say(str(path))
    note('Edit it, then try `swarm check` and `swarm run "your task"`.')
