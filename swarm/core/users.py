"""A user's name in a folder's, and in a session's."""

import hashlib
from urllib.parse import quote

RESERVED_SESSIONS = ("child:", "chat:", "swarm:")
OF_USER = "\x1f"  # no session's name and no user's holds a control character
_LONGEST_FOLDER = 200


def folder_of(user: str) -> str:
    folder = quote(user, safe="").replace(".", "%2E")
    return folder if len(folder) <= _LONGEST_FOLDER else hashlib.sha256(user.encode()).hexdigest()


def session_key(name: str, user: str | None) -> str:
    """A session as the store knows it. Under another user, one name is another conversation.

    swarm gives each of its own sessions to one user, so those need no more.
    """
    return f"{name}{OF_USER}{user}" if user and not name.startswith(RESERVED_SESSIONS) else name


def session_name(key: str) -> str:
    return key.partition(OF_USER)[0]
