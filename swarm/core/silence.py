"""Replies by which an agent says that it has nothing to say."""

import re

_TOKENS = ("heartbeat_ok", "heartbeat ok", "no_reply", "[silent]")
_LONGEST = 200  # a token with any markup around it is shorter than this

_MARKUP = re.compile(r"</?[a-z]+>|```[a-z]*\r?\n|\\")
_UNFINISHED_MARKUP = re.compile(r"(</?[a-z]*|```[a-z]*\r?)\Z")
_DECORATION = re.compile(r"[\W_]*")
_SILENCE = re.compile(rf"[\W_]*({'|'.join(map(re.escape, _TOKENS))})[\W_]*")


def is_silent(text: str) -> bool:
    """Whether a reply is only a token, in any case and with any markup, punctuation or emoji around it."""
    text = text.strip()
    return len(text) <= _LONGEST and _SILENCE.fullmatch(_MARKUP.sub("", text.lower())) is not None


def may_become_silent(start: str) -> bool:
    """Whether a reply that starts so could turn out silent. A streaming reader holds it back while this is true."""
    start = start.strip()
    if len(start) > _LONGEST:
        return False
    text = _UNFINISHED_MARKUP.sub("", _MARKUP.sub("", start.lower()))
    bare = _DECORATION.sub("", text, count=1)
    return is_silent(text) or any(token.removeprefix("[").startswith(bare) for token in _TOKENS)
