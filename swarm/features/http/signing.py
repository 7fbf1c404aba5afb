"""Proof that a body or a browser comes from someone who has a secret."""

import hmac
import secrets
import time

SIGNATURE = "X-Hub-Signature-256"
CODE_SECONDS = 120
PASS_SECONDS = 12 * 3600


def sign(secret: str, body: bytes) -> str:
    """In GitHub's form."""
    return "sha256=" + hmac.new(secret.encode(), body, "sha256").hexdigest()


def matches(given: str, wanted: str) -> bool:
    return given.isascii() and hmac.compare_digest(given, wanted)


def make_pass(token: str, expires: int) -> str:
    """What a browser holds instead of the token. It survives a restart, but not a change of the token."""
    return f"{expires}.{sign(token, b'pass until %d' % expires)}"


def admits(token: str, given: str) -> bool:
    """Whether this is the token, or a pass that still holds."""
    if matches(given, token):
        return True
    expires = given.partition(".")[0]
    if not (expires.isascii() and expires.isdigit() and len(expires) < 20):
        return False
    return int(expires) > time.time() and matches(given, make_pass(token, int(expires)))


class Codes:
    """One-time sign-in codes. A link ends up in process lists and browser history, so it never holds the token."""

    def __init__(self) -> None:
        self._expiries: dict[str, float] = {}

    def issue(self) -> str:
        now = time.monotonic()
        self._expiries = {code: at for code, at in self._expiries.items() if at > now}
        self._expiries[code := secrets.token_urlsafe(24)] = now + CODE_SECONDS
        return code

    def redeem(self, code: str) -> bool:
        return self._expiries.pop(code, 0) > time.monotonic()
