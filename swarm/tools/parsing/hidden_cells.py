"""The rows and columns that an XLSX file hides, which calamine does not tell."""

import io
import posixpath
import re
import zipfile
from contextlib import suppress
from xml.etree import ElementTree

_LAST_COLUMN = 16_384


def hidden_in(archive: zipfile.ZipFile, sheet: str) -> tuple[set[int], set[int]]:
    """The numbers of the rows, and of the columns, from 1."""
    rows: set[int] = set()
    columns: set[int] = set()
    if not re.search(rb"""hidden=["'][1t]|(ht|width)=["']0["']""", xml := _xml_of(archive, sheet)):
        return rows, columns
    number = 0
    for _, element in ElementTree.iterparse(io.BytesIO(xml)):
        tag = element.tag.rpartition("}")[2]
        is_hidden = element.get("hidden") in ("1", "true") or "0" in (element.get("ht"), element.get("width"))
        if tag == "row":
            number = int(element.get("r", number + 1))
            if is_hidden:
                rows.add(number)
        elif tag == "col" and is_hidden:
            columns.update(range(int(element.get("min", 1)), min(int(element.get("max", 0)), _LAST_COLUMN) + 1))
        element.clear()
    return rows, columns


def _xml_of(archive: zipfile.ZipFile, sheet: str) -> bytes:
    with suppress(KeyError):  # another format, such as ODS
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        targets = {link.get("Id"): link.get("Target", "") for link in links}
        for each in ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind("{*}sheets/{*}sheet"):
            for key, id in each.items():
                if each.get("name") == sheet and key.endswith("}id"):
                    return archive.read(posixpath.normpath(posixpath.join("/xl", targets[id]))[1:])
    return b""
