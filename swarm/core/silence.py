"""Replies by which an agent says that it has nothing to say."""

import re

_TOKENS = ("heartbeat_ok", "heartbeat ok", "no_reply", "[silent]")
_LONGEST = 200  # a token with any markup around it is shorter than this
_LONGEST_REMARK = 300  # a longer text is a report, whatever follows it

_MARKUP = re.compile(r"</?[a-z]+>|```[a-z]*\r?\n|\\")
_UNFINISHED_MARKUP = re.compile(r"(</?[a-z]*|```[a-z]*\r?)\Z")
_DECORATION = re.compile(r"[\W_]*")
_HEARTBEAT = r"heartbeat\\?_ok"
_EXACT = re.compile(rf"{_HEARTBEAT}|no\\?_reply|\[silent\\?\]", re.IGNORECASE)  # "Heartbeat OK." can end a real report
_NEW_SENTENCE = re.compile(r"\n|(?<=[.!।])\s|(?<=[。！])|\s[-–—]\s")
_SILENCE = re.compile(rf"[\W_]*({'|'.join(map(re.escape, _TOKENS))})[\W_]*")


def is_silent(text: str) -> bool:
    """Whether a reply is only a token, or a short remark that ends with one."""
    remark = _before_token(text := text.strip())
    return _is_token(text) or (remark is not None and len(remark) <= _LONGEST_REMARK)


def without_token(text: str, source: str) -> str:
    """A reply as people are shown it. In a chat a token may be the topic, but in a heartbeat's report it never is."""
    first, _, rest = text.strip().partition("\n")
    if _EXACT.search(first) and _is_token(first):
        text = rest.lstrip("\r\n")
    text = _before_token(text.rstrip()) or text
    return re.sub(_HEARTBEAT, "OK", text, flags=re.IGNORECASE) if source.startswith("heartbeat:") else text


def may_become_silent(start: str) -> bool:
    """Whether a reply that starts so could turn out silent. A streaming reader holds it back while this is true."""
    start = start.strip()
    if len(start) > _LONGEST:
        return False
    text = _UNFINISHED_MARKUP.sub("", _MARKUP.sub("", start.lower()))
    bare = _DECORATION.sub("", text, count=1)
    return _is_token(text) or any(token.removeprefix("[").startswith(bare) for token in _TOKENS)


def _is_token(text: str) -> bool:
    """In any case, and with any markup, punctuation or emoji around it."""
    return len(text) <= _LONGEST and _SILENCE.fullmatch(_MARKUP.sub("", text.lower())) is not None


def _before_token(text: str) -> str | None:
    """What precedes a token that is the last line or sentence. After a colon, or in JSON, it is only quoted."""
    for gap in _NEW_SENTENCE.finditer(text, max(0, len(text) - _LONGEST)):
        remark, last = text[: gap.start()].rstrip(), text[gap.end() :]
        if _EXACT.search(last) and _is_token(last):
            return None if remark.endswith((":", "：")) or "}" in last else remark
    return None
