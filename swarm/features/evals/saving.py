"""Adding a case to a file, whose comments and layout stay."""

import re
import tempfile
import textwrap
from pathlib import Path

import yaml

from swarm.config.document import MAX_BYTES, read_document
from swarm.core.errors import ConfigError, Conflict, TooLarge
from swarm.core.text import Json, encoding_of


class _Dumper(yaml.SafeDumper):
    def represent_text(self, text: str) -> yaml.ScalarNode:
        """Plain only where no reader could take it for anything but text."""
        is_word = re.fullmatch(r"[A-Za-z][\w ./-]*", text)
        is_block = "\n" in text and text.replace("\n", "").isprintable()
        return self.represent_scalar("tag:yaml.org,2002:str", text, "|" if is_block else None if is_word else '"')

    def ignore_aliases(self, data: object) -> bool:
        return True


_Dumper.add_representer(str, _Dumper.represent_text)


def append_case(path: Path, case: Json) -> None:
    """The file changes only if it then reads as it did, with this case at its end."""
    before = read_document(path).data if path.exists() else {}
    if not isinstance(cases := before.get("cases") or [], list):
        raise ConfigError(f"{path}: `cases` must be a list.")
    if any(isinstance(each, dict) and each.get("name") == case["name"] for each in cases):
        raise Conflict(f"{path} has a case named {case['name']} already.")
    try:
        old = path.read_bytes() if path.exists() else b""
        if len(new := _with_case(old.decode(encoding_of(old)), "cases" in before, case).encode()) > MAX_BYTES:
            raise TooLarge(f"With this case the file would have {len(new):,} bytes; the limit is {MAX_BYTES:,}.")
        with tempfile.TemporaryDirectory(dir=path.resolve().parent) as folder:
            (draft := Path(folder, path.name)).write_bytes(new)
            if not _reads_as(draft, before | {"cases": [*cases, case]}):
                raise ConfigError(f"{path}: `cases` must come last, with a `-` for each. Or save to a new file.")
            draft.chmod(path.stat().st_mode if path.exists() else 0o600)
            draft.replace(path.resolve())
    except OSError as error:
        raise ConfigError(f"Cannot write {path}: {error.strerror}.") from None


def _with_case(text: str, has_key: bool, case: Json) -> str:
    ending = "\r\n" if "\r\n" in text else "\n"
    text += ending * (bool(text) and not text.endswith("\n")) + f"cases:{ending}" * (not has_key)
    first = re.search(r"(?ms)^cases:.*?^( *)-\s", text)
    block = yaml.dump([case], Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=120).removesuffix("...\n")
    return text + textwrap.indent(block, first[1] if first else "  ", lambda _: True).replace("\n", ending)


def _reads_as(path: Path, data: Json) -> bool:
    try:
        return read_document(path).data == data
    except ConfigError:
        return False
