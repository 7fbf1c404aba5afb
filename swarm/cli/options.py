"""Arguments and options that several commands take."""

from pathlib import Path
from typing import Annotated

import typer

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
RunId = Annotated[str, typer.Argument(metavar="ID", help="The run's id.")]
Prompt = Annotated[str, typer.Argument(help="The task, or - to read it from standard input.")]
AgentName = Annotated[str | None, typer.Option("--agent", help="The agent. By default `main`, or the only one.")]
SessionName = Annotated[str | None, typer.Option("--session", help="The conversation to continue.")]
TaskId = Annotated[str | None, typer.Option("--id", help="The task's id. A known id makes no second run.")]
Iterations = Annotated[int | None, typer.Option(min=1, help="Iterations, up to the agent's own budget.")]
SchemaFile = Annotated[
    Path | None, typer.Option("--schema", help="A file with a JSON Schema that the output must satisfy.")
]
Attach = Annotated[
    list[Path] | None, typer.Option("--attach", metavar="FILE", help="A file to go with it. May be repeated.")
]
BusUrl = Annotated[
    str | None, typer.Option("--bus", metavar="URL", help="Work through this broker, from any machine (SWARM_BUS).")
]


def group(about: str) -> typer.Typer:
    """A command that has subcommands."""
    app = typer.Typer(help=about, add_completion=False, rich_markup_mode=None, no_args_is_help=True)
    app.callback()(lambda: None)
    return app
