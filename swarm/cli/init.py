"""`swarm init`."""

import os
from pathlib import Path

from swarm.cli.common import note, say
from swarm.core.errors import ConfigError

TEMPLATE = """\
# swarm's configuration. `swarm check` validates it. Every key but an agent's name has a default.
# Paths are relative to this file, and ${NAME} reads an environment variable.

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
    # tools: [files, delegate, shell]
    # permissions: {shell: allow}
    untrusted:                            # once a conversation has read a web page, an attachment or the like
      permissions: {shell: ask, send_message: ask, memory: ask, schedule: ask}

limits:
  concurrent_runs: 256
"""


def init() -> None:
    """Write a commented agents.yaml here, or where --config says. An existing file is never overwritten."""
    path = Path(os.environ.get("SWARM_CONFIG") or "agents.yaml").expanduser().absolute()
    if os.path.lexists(path):
        raise ConfigError(f"{path} already exists, and was left as it is. Name a new file with --config.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(TEMPLATE)
    except OSError as error:
        raise ConfigError(f"Cannot write {path}: {error.strerror}. Name another file with --config.") from None
    say(str(path))
    note('Edit it, then try `swarm check` and `swarm run "your task"`.')
