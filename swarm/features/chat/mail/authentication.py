"""Whether the receiving server vouches for a mail's sender, in its `Authentication-Results` (RFC 8601).

The sender can add such headers too, but only below the server's. The server's own repeats what the sender chose, such
as the envelope's address, in comments and quoted strings.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*+"|\\.|[^"\\();]+|.', re.DOTALL)
# These methods, and any `x-` one, say nothing of the sender. Some servers give each a header of its own.
_UNRELATED = ("arc", "bimi", "iprev")


class Result(NamedTuple):
    method: str
    verdict: str
    properties: dict[str, str]

    @property
    def domain(self) -> str:
        """The domain that the verdict is about."""
        names = {"dmarc": ["header.from"], "dkim": ["header.d", "header.i"], "spf": ["smtp.mailfrom"]}
        values = (self.properties.get(name, "") for name in names.get(self.method, ()))
        return next(filter(None, values), "").rpartition("@")[2]


def objection(headers: Sequence[str], server: str | None, sender: str) -> str | None:
    """Why the sender may be forged, if so. Only the topmost header with a verdict counts."""
    for header in headers:
        name, results = _parse(header)
        if not _is_trusted(name, server):
            trusted = f"`authserv_id` is {server or 'not set'}"
            return f"its topmost Authentication-Results is from {name[:100] or 'nobody'!r}, and {trusted}"
        if results and all(each.method in _UNRELATED or each.method.startswith("x-") for each in results):
            continue
        if any(each.method == "dmarc" and each.verdict not in ("pass", "none") for each in results):
            return "it did not pass DMARC"
        domain = sender.rpartition("@")[2]
        if any(each.verdict == "pass" and each.domain == domain for each in results):
            return None
        return f"it passed none of DMARC, DKIM and SPF for {domain}"
    return "the receiving server gave no Authentication-Results for its sender"


def other_servers(topmost: Sequence[str], server: str | None) -> list[str]:
    """The names that these headers start with, unless one is the trusted server's."""
    names = [_parse(header)[0][:100] for header in topmost]
    return [] if any(_is_trusted(name, server) for name in names) else sorted(set(filter(None, names)))


def _is_trusted(name: str, server: str | None) -> bool:
    return bool(server) and f".{name}".endswith(f".{server}")


def _parse(header: str) -> tuple[str, list[Result]]:
    first, *clauses = _clauses(header.lower())
    results = []
    for clause in clauses:
        pairs = [word.partition("=")[::2] for word in re.sub(" ?= ?", "=", " ".join(clause.split())).split()]
        if pairs:
            (method, verdict), *properties = pairs
            results.append(Result(method.partition("/")[0], verdict, dict(reversed(properties))))
    return next(iter(first.split()), ""), results


def _clauses(header: str) -> list[str]:
    """Without comments. A quoted string stays only if it is one plain word. A header that is unbalanced has none."""
    clauses, depth = [""], 0
    for token in _TOKEN.findall(header):
        if token == '"' or (token == ")" and not depth):
            return clauses[:1]
        if token in "()":
            depth += 1 if token == "(" else -1
            clauses[-1] += " "
        elif depth:
            continue
        elif token == ";":
            clauses.append("")
        elif token[0] in '"\\':
            clauses[-1] += token[1:-1] if re.fullmatch(r'"[\w.@+-]+"', token) else "?"
        else:
            clauses[-1] += token
    return clauses[:1] if depth else clauses
