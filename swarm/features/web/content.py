"""What the model is shown of a download: a page, a text, a document or an image."""

import re
from dataclasses import dataclass, replace

import webencodings
from yarl import URL

from swarm.core.errors import ToolError
from swarm.core.files import File, is_image
from swarm.core.text import encoding_of, excerpt
from swarm.tools import reading
from swarm.tools.parsing import documents, pages
from swarm.tools.parsing.process import Unparsable, in_own_process
from swarm.tools.reading import Wanted
from swarm.tools.registry import Output

_TEXTUAL = re.compile(r"^text/|json|[/+]xml$|yaml|javascript|toml|^application/octet-stream$")
_DECLARED = re.compile(rb"""<(?:meta[^>]{1,200}?charset|\?xml[^>]{1,200}?encoding)\s*=\s*["']?\s*([\w:-]+)""", re.I)
# Browsers read these as wider sets than Python's codecs of the same name.
_WIDER = {"gbk": "gb18030", "euc-jp": "euc_jis_2004", "iso-2022-jp": "iso2022_jp_ext"}


@dataclass(frozen=True, slots=True)
class Download:
    url: URL
    media_type: str
    charset: str | None
    body: bytes
    cut_at: int | None
    failure: str  # the status, if it is an error


def is_text(media_type: str) -> bool:
    return bool(_TEXTUAL.search(media_type))


def is_file(start: bytes, media_type: str) -> bool:
    """A document or an image."""
    if is_text(media_type) and start.find(b"%PDF-") > 0:  # a text that speaks of PDF
        return False
    return documents.is_document(start) or is_image(File("", start, media_type).stored().media_type)


async def shown(download: Download, wanted: Wanted) -> Output:
    url, kind = download.url, download.media_type
    binary = is_file(download.body[:1024], kind)
    text = _decode(download.body, download.charset) if is_text(kind) and not binary else "\0"
    is_readable, is_empty_shell = "\0" not in text[:8192], False
    if is_page := is_readable and _is_html(kind, text):
        try:
            text, is_empty_shell = await in_own_process(pages.read, text, str(url), wanted.text_room, line=wanted.line)
        except Unparsable as error:
            raise ToolError(f"{url} cannot be read: {error}.") from None
    if download.failure:
        raise ToolError(f"{url} answered {download.failure}. {excerpt(text, 500) * is_readable}")
    if binary and (output := await reading.read(File(url.name or str(url.host), download.body, kind), wanted)):
        return replace(output, text=f"[{url}]\n{output.text}".rstrip())
    if not is_readable:
        raise ToolError(f"{url} is not text but {kind}. Nor is it an image, PDF, DOCX or XLSX.")
    ending = f"\n[The rest was not read: web.max_bytes is {download.cut_at}.]" if download.cut_at else ""
    if is_empty_shell and not ending:
        raise ToolError(
            f"{url} has no text{f' but its title, {excerpt(text)!r}' * bool(text)}: it {pages.NEEDS_BROWSER}."
        )
    return Output(f"[{url}]\n{text or '(The page has no text.)'}{ending}", keeps_start=is_page)


def _is_html(media_type: str, text: str) -> bool:
    return "html" in media_type or (
        media_type != "text/plain" and bool(re.match(r"(?i)\s*<(!doctype html|html)", text))
    )


def _decode(body: bytes, charset: str | None) -> str:
    """By the byte order mark, the header or the page's own declaration, in that order, under the web's names."""
    if (marked := encoding_of(body)) != "utf-8":
        return body.decode(marked, "replace")
    declared = (webencodings.lookup(label.decode()) for label in _DECLARED.findall(body[:65536]))
    # A declaration that could be read as ASCII is not in UTF-16, whatever it says.
    own = next((each for each in declared if each and not each.name.startswith("utf-16")), None)
    if encoding := webencodings.lookup(charset or "") or own:
        return (
            body.decode(_WIDER[encoding.name], "replace")
            if encoding.name in _WIDER
            else str(encoding.codec_info.decode(body, "replace")[0])
        )
    text = body.decode(errors="replace")
    is_utf8 = 2 * text.count("\ufffd") <= len(text) - len(text.encode("ascii", "ignore"))
    return text if is_utf8 else body.decode("cp1252", "replace")
