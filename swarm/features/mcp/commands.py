"""`swarm mcp`."""

import asyncio
from importlib.util import find_spec
from typing import TYPE_CHECKING, Annotated

import typer

from swarm.cli.common import note, say
from swarm.client import Client
from swarm.config.extras import needs_extra
from swarm.config.home import Home, find_config
from swarm.core.errors import ConfigError, suggest

if TYPE_CHECKING:
    from swarm.features.mcp.oauth import Login

mcp = typer.Typer(add_completion=False, rich_markup_mode=None)
ServerName = Annotated[str, typer.Argument(help="A name under `mcp`.")]


@mcp.callback(invoke_without_command=True)
def serve(
    context: typer.Context,
    approve: Annotated[bool, typer.Option("--approve", help="Let the host settle approvals too.")] = False,
) -> None:
    """Serve the daemon's agents as MCP tools over standard input and output."""
    if context.invoked_subcommand is None:
        from swarm.features.mcp.serving import stdio

        asyncio.run(stdio.serve(stdio.SocketLink(Client(), approve)))


@mcp.command()
def login(
    name: ServerName,
    browse: Annotated[bool, typer.Option("--open/--no-open", help="Open a browser, or only print the link.")] = True,
) -> None:
    """Log in to a hosted MCP server with OAuth."""

    def show(url: str) -> None:
        say(url)
        note("Open that in a browser. From another machine, forward its port first, with `ssh -L`.")

    asyncio.run(_login_to(name).log_in(show, browse=browse))
    note(f"Logged in to {name}. A running daemon connects within a minute.")


@mcp.command()
def logout(name: ServerName) -> None:
    """Remove the tokens of a server, and have it revoke them."""
    is_revoked = asyncio.run(_login_to(name).log_out())
    note(f"No tokens for {name} are left here. The server has revoked {'them' if is_revoked else 'none'}.")


def _login_to(name: str) -> "Login":
    from swarm.config.load import load_config

    servers, home = load_config(find_config()).mcp, Home()
    if name not in servers:
        raise ConfigError(f"There is no server {name[:200]!r} under `mcp`. {suggest(name, servers)}")
    if not servers[name].uses_oauth:
        raise ConfigError(f"mcp.{name} has no login. That takes an https:// `url`, and `oauth` or no `headers`.")
    if find_spec("mcp") is None:
        raise ConfigError(needs_extra("MCP", "mcp"))
    from swarm.features.mcp.oauth import Login

    home.create()
    return Login(servers[name], home)
