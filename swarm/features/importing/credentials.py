"""Finding secrets: in settings by their keys, and in notes by the words before them."""

import re
from collections.abc import Iterator

SECRET_KEY = re.compile(r"(api_?key|_key|token|secret|password)$", re.IGNORECASE)
_SHORTEST = 12  # shorter ones are dummies, such as "ollama"
_IS = r"""(?:[:=：]|\bis\b)[ *_"'`:]{0,6}"""
_VALUE = r"""[^\s"'`*$<{\[(/~][^\s"'`]{4,200}[^\s"'`*.,;:)]"""  # neither a placeholder nor a path
_LABELLED = (  # each pattern's first group is the secret
    re.compile(
        r"(?i)(?<![a-z])(?:pass(?:word|wd|phrase|code)|secret|token|(?:api|access|licen[sc]e)[ _-]?key)(?![a-z])"
        rf"[^\n.;]{{0,40}}?{_IS}(?!\w+://|[\w.+-]+@[\w-]+\.\w|[\w-]+\.[a-z]{{2,4}}\b)"
        rf"(?=\S{{0,200}}[a-z])(?=\S{{0,200}}[\d!@#%^&+])({_VALUE})"
    ),
    re.compile(rf"""(?im)\bpass(?:word|wd|phrase)\**[:=][ *"'`]{{0,4}}(?!\w+://)({_VALUE})["'`*]*$"""),
    re.compile(rf"(?i)\b(?:pin|passcode|password)\b[^\n.;]{{0,30}}?{_IS}(\d{{4,12}})(?![\w-]|\.\d)"),
)


def in_settings(data: object, key: str = "", seen: set[int] | None = None) -> Iterator[str]:
    """`seen` keeps YAML's aliases from being walked again and again."""
    seen = set() if seen is None else seen
    if isinstance(data, dict | list) and id(data) not in seen:
        seen.add(id(data))
        for name, each in data.items() if isinstance(data, dict) else ((key, each) for each in data):
            yield from in_settings(each, str(name), seen)
    elif isinstance(data, str) and SECRET_KEY.search(key) and len(data) >= _SHORTEST and not data.startswith("${"):
        yield data


def in_notes(text: str) -> list[str]:
    return [found[1] for pattern in _LABELLED for found in pattern.finditer(text)]


def without_labelled(text: str, mark: str) -> str:
    for pattern in _LABELLED:
        text = pattern.sub(lambda found: _with_mark(found, mark), text)
    return text


def _with_mark(found: re.Match[str], mark: str) -> str:
    return found.string[found.start() : found.start(1)] + mark + found.string[found.end(1) : found.end()]
