"""What a model is told about the chat or terminal that it talks in."""

from swarm.agent.run import Run

_BY_MAIL = """# Where you are
The user writes to you by e-mail, and your reply is mailed to them alone, in the same thread. Write only its body, \
with no subject line. Their next mail may take hours, so answer in full and ask all your questions at once. Bold, \
italics, links, lists and code show as Markdown; tables show poorly. Their mails reach you without a closing \
farewell, a phone's signature or an unchanged quote of your own mail with any legal notice below it."""


async def section(run: Run) -> str:
    """It holds nothing that a user wrote, so chats of one kind share the provider's prompt cache."""
    kind, _, name = run.lease.origin.source.partition(":")
    if not run.is_conversation:
        return ""
    if (kind, name) == ("http", "dashboard"):
        return "# Where you are\nThe user talks to you on a web page, which shows Markdown with tables, but no HTML."
    if kind != "chat":
        return "# Where you are\nThe user talks to you in a terminal, which shows plain text and no Markdown."
    platform = run.config.bridges[name].platform.title() if name in run.config.bridges else "a chat platform"
    if platform == "Email":
        return _BY_MAIL
    if run.lease.session.startswith(f"chat:{name}:group:"):
        where = f"in a group on {platform}. Each message names its speaker, and all members read your replies"
    else:
        where = f"in a private chat on {platform}"
    shown = "Bold, italics, links, lists and code show as Markdown; tables show poorly."
    return f"# Where you are\nYou talk {where}. {shown} Keep replies short."


async def speaker(run: Run) -> str:
    """In a private chat or a terminal. In a group, each message names its speaker."""
    user = run.config.user_of(run.lease.user)
    name = user if user in run.config.users else run.lease.origin.speaker
    if not (run.is_conversation and name):
        return ""
    return f"The user is {name}{', your owner' if user and user == run.config.owner else ''}."
