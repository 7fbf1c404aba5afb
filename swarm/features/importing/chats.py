"""Bridges, who is let in to them, and whose a chat is. In doubt, nobody is let in."""

import re
from collections.abc import Container, Iterable

from swarm.config.bridges import Bridge
from swarm.config.mail import ADDRESS
from swarm.core.errors import Refused
from swarm.core.text import Json, counted
from swarm.features.importing.plan import Agent, Plan, free_name
from swarm.features.importing.source import Secret

_IDS = {
    "telegram": r"\d+",
    "discord": r"\d+",
    "slack": r"[UW][A-Z0-9]+",
    "matrix": r"@[^:\s]+:\S+",
    "email": rf"(?!\*@){ADDRESS.pattern}",
}
_NEEDS = {
    "telegram": ["token"],
    "discord": ["token"],
    "slack": ["token", "app_token"],
    "matrix": ["token", "url"],
    "email": ["address", "password", "imap", "smtp"],
}
_SECRETS = ("token", "app_token", "password")


def require_platform(platform: str, known: Container[str]) -> None:
    if platform not in known:
        raise Refused(f"swarm has no bridge for {platform}")


def plain_id(platform: str, written: str) -> str:
    """Without what may stand around it, as in `tg:111`, `111|ann` and `<@111>`."""
    bare = re.sub(rf"^(?:(?:{platform}|tg|user|channel|room|group):)+", "", written.strip(), flags=re.IGNORECASE)
    return bare.lower() if platform == "email" else re.sub(r"^<[@#]!?(\w+)>$", r"\1", bare.partition("|")[0])


def is_id(platform: str, written: str) -> bool:
    return re.fullmatch(_IDS[platform], plain_id(platform, written), re.ASCII) is not None


def add(plan: Plan, agent: Agent, platform: str, settings: Json, allowed: Iterable[str], account: str = "") -> str:
    """Gives the bridge's name. Among `allowed`, `*` stands for everybody."""
    name = free_name(f"{platform}-{account or agent.name}" if platform in plan.bridges else platform, plan.bridges)
    if missing := [key for key in _NEEDS[platform] if not settings.get(key)]:
        raise Refused(f"no `{missing[0]}` was found for it")
    login = _NEEDS[platform][0]
    if any(each.get(login) == settings[login] for each in plan.bridges.values()):
        raise Refused(f"another bridge has its {login}")
    secrets = {key: Secret(settings[key], f"{name}_{key}") for key in _SECRETS if settings.get(key)}
    allowed = list(dict.fromkeys(allowed))
    ids = list(dict.fromkeys(plain_id(platform, each) for each in allowed if is_id(platform, each)))
    own = {"platform": platform * (name != platform), "agent": agent.name * (agent.name != "main")}
    plan.bridges[name] = plan.checked(Bridge, own | settings | secrets | {"allow": ids})
    plan.report.came(f"chat {name}", f"{counted(len(ids), 'user')} let in")
    if "*" in allowed:
        plan.report.left_out(f"allow-all on {name}", "swarm never lets everybody in. List ids, or use `swarm pair`")
    if others := [each for each in allowed if each != "*" and not is_id(platform, each)]:
        plan.report.left_out(f"users on {name}", f"swarm goes by ids, so these must pair: {', '.join(others)}")
    if platform == "matrix":
        plan.report.next(
            f"If {plan.program} used encryption on Matrix, its keys cannot move. Add the extra `matrix-e2ee`, "
            f"log the bot in again, and put the new token in .env for the bridge {name}."
        )
    return name


def mail_server(host: str, port: int | None, tls: str, **login: str) -> Json:
    server = {"host": host, "port": port, "tls": tls, **login}
    return {key: value for key, value in server.items() if value} if host else {}


def report_limits(plan: Plan, bridge: str, *limits: object) -> None:
    """For settings that keep a bot out of some groups, or give it users who are let in only there."""
    if any(limits):
        why = "swarm answers those who are let in, in any group in which they mention it, and nobody else"
        plan.report.left_out(f"group rules on {bridge}", why)


def settle_owner(plan: Plan) -> None:
    """The owner may approve calls, so it must be whom the program named, or the only person who is let in."""
    people = {
        f"{name}:{id}": (bridge.get("platform", name), id)
        for name, bridge in plan.bridges.items()
        for id in bridge.get("allow", ())
    }
    everybody = list(people)
    plan.owner = [each for each in plan.owner if each in people] or everybody * (len({*people.values()}) == 1)
    if plan.owner:
        plan.report.came("owner", f"{', '.join(plan.owner)}, who may approve calls")
    elif everybody:
        plan.report.next(
            "Say which accounts are yours, so that in a chat you can approve calls and the agent reads USER.md: "
            f'users: {{me: {{owner: true, accounts: ["{everybody[0]}"]}}}}'
        )


def user_of(bridge: str, chat: str, sender: str = "", *, is_group: bool = False) -> str:
    """As the bridge names the user of a chat. On Telegram and in e-mail, the chat's id says whose it is."""
    chat = chat.partition("/")[0]
    chat, sender = (chat.lower(), sender.lower()) if bridge.startswith("email") else (chat, sender)
    return f"{bridge}:group:{chat}" if is_group or chat.startswith("-") else f"{bridge}:{sender or chat}"
