"""The peers, each in an environment of its own that is made at first use."""

import subprocess
import sys
from pathlib import Path

ENVIRONMENTS = Path(__file__).with_name(".environments")

# name: (its script in contenders/, what it needs)
PEERS = {
    "openai-agents": ("with_openai_agents.py", ["openai-agents==0.28.0"]),
    "pydantic-ai": ("with_pydantic_ai.py", ["pydantic-ai-slim[openai]==2.82.0"]),
    "LangGraph": (
        "with_langgraph.py",
        ["langgraph==1.3.6", "langgraph-checkpoint-sqlite==3.1.2", "langchain==1.7.1", "langchain-openai==1.8.11"],
    ),
}
# It needs PostgreSQL, so only `fleet` runs it.
DBOS = "with_dbos.py", ["pydantic-ai-slim[openai,dbos]==2.82.0", "dbos==3.9.0"]


def python_of(name: str) -> Path:
    folder, needs = ENVIRONMENTS / name, [*(PEERS | {"DBOS": DBOS})[name][1], "uvloop"]
    python, installed = folder / "bin/python", folder / "installed.txt"
    if not installed.exists() or installed.read_text().split() != needs:
        print(f"Installing {name} into {folder}.", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
        subprocess.run([python, "-m", "pip", "install", "-qq", *needs], check=True)
        installed.write_text("\n".join(needs))
    return python
