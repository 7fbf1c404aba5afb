"""The text of PDF, Word and spreadsheet files, by page or sheet, and the pages of a TIFF."""

import datetime
import io
import re
import zipfile
from collections.abc import Callable, Iterator
from typing import Any
from xml.etree import ElementTree

from swarm.tools.parsing import images
from swarm.tools.parsing.hidden_cells import hidden_in
from swarm.tools.parsing.layout import laid_out
from swarm.tools.parsing.markup import row_of
from swarm.tools.parsing.pages import whole_text

Part = tuple[str, str, bytes]  # a heading, the text, and a picture if that is how it must be read

MOST_PICTURES = 4  # in one call
_FEW_CHARACTERS = 100  # a scanner's stamp, or a page number
_OLE = b"\xd0\xcf\x11\xe0"
_TIFF = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_UNSEEN = "a scan or a picture, which you cannot see"
_ENCRYPTED = "it is encrypted. Ask for a copy without a password"
_UNCOMPUTED = re.compile(rb'<c (r="\w+")(?![^>]*t="str")[^>]*><f[^>]*?(?:/>|>([^<]*)</f>)(?:<v ?/>|<v></v>)?</c>')
_WORD = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"


def is_document(data: bytes) -> bool:
    """As far as its first bytes tell: Office's formats are ZIP archives."""
    return data.startswith((b"PK\x03\x04", _OLE, *_TIFF)) or b"%PDF-" in data[:1024]


def read(data: bytes, pages: str, sheet: str, as_images: bool, room: int, sees: bool = True) -> tuple[list[Part], str]:
    """As many of the chosen parts as fit in `room`, and a note on the rest. Pictures only for one who `sees`."""
    if data.startswith(_TIFF):
        count = images.page_count(data)
        return _paged(lambda number: _tiff_page(data, number, count, sees), chosen_pages(pages, count), room)
    if data.startswith(_OLE):
        if "EncryptedPackage".encode("utf-16-le") in data:
            raise ValueError(_ENCRYPTED)
        if "WordDocument".encode("utf-16-le") in data:
            raise ValueError("it is in Word's old format. Save it as DOCX or PDF")
        return _workbook(data, sheet or pages, room)
    if not data.startswith(b"PK"):
        return _pdf(data, pages, as_images, room, sees)
    try:
        archive = zipfile.ZipFile(io.BytesIO(data))
    except zipfile.BadZipFile:
        raise ValueError("it is damaged or incomplete") from None
    names = archive.namelist()
    if any(name.startswith("word/") for name in names):
        return [("", _word(data, archive), b"")], "A Word file has no fixed pages, so this is all of it." * bool(pages)
    if any(name.startswith("xl/") for name in names) or "content.xml" in names:
        return _workbook(_with_telling_cells(archive) or data, sheet or pages, room, archive)
    raise ValueError("it is a ZIP archive, but neither DOCX nor XLSX")


def chosen_pages(pages: str, count: int) -> list[int]:
    """From a text such as "2", "2-5", "8-" or "1,3". All of them if it is empty."""
    chosen: dict[int, None] = {}
    for span in ("1-" if pages.strip().lower() in ("", "all") else pages).split(","):
        if not (found := re.fullmatch(r"\s*(\d{1,9})\s*(?:([-–])\s*(\d{0,9}))?\s*", span)):
            raise ValueError('`pages` must be like "2", "2-5", "8-" or "1,3"')
        first, last = max(int(found[1]), 1), int(found[3] or count) if found[2] else max(int(found[1]), 1)
        if first > min(last, count):
            raise ValueError(f"it has pages 1 to {count}, and {span.strip()} is none of them")
        chosen |= dict.fromkeys(range(first, min(last, count) + 1))
    return list(chosen)


def spans(numbers: list[int]) -> str:
    """The reverse of `chosen_pages`."""
    runs: list[list[int]] = []
    for number in numbers:
        if runs and runs[-1][1] == number - 1:
            runs[-1][1] = number
        else:
            runs.append([number, number])
    return ",".join(f"{first}-{last}" if last > first else str(first) for first, last in runs)


def _fitting(parts: Iterator[Part], room: int) -> list[Part]:
    """The first, and as many more as fit."""
    taken: list[Part] = []
    pictures = 0
    for part in parts:
        room, pictures = room - len(part[0]) - len(part[1]) - 10, pictures + bool(part[2])
        if taken and (room < 0 or pictures > MOST_PICTURES):
            break
        taken.append(part)
    return taken


def _paged(page: Callable[[int], Part], chosen: list[int], room: int) -> tuple[list[Part], str]:
    parts = _fitting(map(page, chosen), room)
    left = spans(chosen[len(parts) :])
    return parts, f'For more, call again with pages="{left}".' * bool(left)


def _tiff_page(data: bytes, number: int, count: int, sees: bool) -> Part:
    heading = f"Page {number} of {count}"
    try:
        return (heading, "", images.page(data, number)) if sees else (f"{heading}, {_UNSEEN}", "", b"")
    except images.DAMAGE as error:
        return f"{heading}, which is damaged or too large: {error}", "", b""


def _pdf(data: bytes, pages: str, as_images: bool, room: int, sees: bool) -> tuple[list[Part], str]:
    import pypdfium2 as pdfium

    try:
        pdf = pdfium.PdfDocument(data)
    except pdfium.PdfiumError as error:
        locked = error.err_code in (pdfium.raw.FPDF_ERR_PASSWORD, pdfium.raw.FPDF_ERR_SECURITY)
        raise ValueError(_ENCRYPTED if locked else "it is damaged or incomplete") from None
    pdf.init_forms()
    return _paged(lambda number: _page(pdf, number, as_images, sees), chosen_pages(pages, len(pdf)), room)


def _page(pdf: Any, number: int, as_image: bool, sees: bool) -> Part:
    import pypdfium2 as pdfium

    heading = f"Page {number} of {len(pdf)}"
    try:
        page = pdf[number - 1]
    except pdfium.PdfiumError:
        return f"{heading}, which is damaged", "", b""
    text, has_columns = laid_out(page.get_textpage())
    kinds = {each.type for each in page.get_objects()}
    has_pictures = pdfium.raw.FPDF_PAGEOBJ_IMAGE in kinds
    is_scan = (has_pictures and len(" ".join(text.split())) < _FEW_CHARACTERS) or (bool(kinds) and not text)
    text = "\n".join(filter(None, [text, *_fields(pdf, page)]))
    if not sees and (is_scan or has_pictures or as_image):
        return f"{heading}, {_UNSEEN}" if is_scan else f"{heading}, as text only: you cannot see images", text, b""
    if not (as_image or is_scan):
        more = "pictures" if has_pictures else "layout" if has_columns and sees else ""
        hint = more and f'. To see its {more}, call again with pages="{number}" and as_images=true'
        return heading + hint, text or "(It is blank.)", b""
    picture = page.render(scale=images.LONGEST_EDGE / max(page.get_size())).to_pil()
    picture.save(buffer := io.BytesIO(), "png", compress_level=1)
    return heading + ("" if as_image else ", a scan or a picture"), text, buffer.getvalue()


def _fields(pdf: Any, page: Any) -> Iterator[str]:
    """What has been filled into a form, which is no part of the page's text."""
    import ctypes

    from pypdfium2 import raw

    def text_of(getter: Any, annotation: Any) -> str:
        buffer = ctypes.create_string_buffer(size := getter(pdf.formenv, annotation, None, 0))
        getter(pdf.formenv, annotation, ctypes.cast(buffer, ctypes.POINTER(raw.FPDF_WCHAR)), size)
        return buffer.raw.decode("utf-16-le", "replace").rstrip("\0")

    for index in range(raw.FPDFPage_GetAnnotCount(page) if pdf.formenv else 0):
        annotation = raw.FPDFPage_GetAnnot(page, index)
        if value := text_of(raw.FPDFAnnot_GetFormFieldValue, annotation):
            yield f"[Field {text_of(raw.FPDFAnnot_GetFormFieldName, annotation)}: {value}]"
        raw.FPDFPage_CloseAnnot(annotation)


def _word(data: bytes, archive: zipfile.ZipFile) -> str:
    import mammoth

    named = mammoth.images.img_element(lambda image: {"alt": f"[Picture: {image.alt_text or 'not shown'}]"})
    html = mammoth.convert_to_html(io.BytesIO(data), convert_image=named, style_map="comment-reference => sup").value
    margins = [  # which mammoth leaves out, though an invoice has its number there
        f"[Page {found[1]}: {text}]"
        for name in archive.namelist()
        if (found := re.fullmatch(r"word/(header|footer)\d*\.xml", name)) and (text := _paragraphs(archive.read(name)))
    ]
    return "\n\n".join(filter(None, [whole_text(html), *dict.fromkeys(margins)])) or "(It has no text.)"


def _paragraphs(xml: bytes) -> str:
    found = ElementTree.fromstring(xml).iter(f"{_WORD}p")
    return " / ".join(filter(None, ("".join(run.text or "" for run in each.iter(f"{_WORD}t")) for each in found)))


def _with_telling_cells(archive: zipfile.ZipFile) -> bytes | None:
    """calamine gives nothing for an error, or for a formula that was saved without its result. These become text."""
    changed = {}
    for name in (name for name in archive.namelist() if re.fullmatch(r"xl/worksheets/[^/]+\.xml", name)):
        xml = archive.read(name)
        told = _UNCOMPUTED.sub(rb'<c \1 t="str"><v>=\2 (not computed)</v></c>', xml) if b"<f" in xml else xml
        if (told := re.sub(rb'(<c [^>]*)t="e"', rb'\1t="str"', told)) != xml:
            changed[name] = told
    if not changed:
        return None
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as copy:
        for name in archive.namelist():
            copy.writestr(name, changed.get(name) or archive.read(name))
    return buffer.getvalue()


def _workbook(data: bytes, sheet: str, room: int, archive: zipfile.ZipFile | None = None) -> tuple[list[Part], str]:
    import python_calamine as calamine

    try:
        book = calamine.load_workbook(io.BytesIO(data))
    except calamine.PasswordError:
        raise ValueError(_ENCRYPTED) from None
    except calamine.CalamineError:
        raise ValueError("it is damaged, or is none of PDF, DOCX and XLSX") from None
    names = chosen = book.sheet_names
    listing = ", ".join(f'"{name}"' for name in names)
    if sheet := sheet.strip():
        chosen = [name for name in names if name.strip().casefold() == sheet.casefold()]
        chosen = chosen or [name for number, name in enumerate(names, 1) if str(number) == sheet]
        if not chosen:
            raise ValueError(f'it has no sheet "{sheet}", but {listing}')
    hidden = {each.name for each in book.sheets_metadata if each.visible != calamine.SheetVisibleEnum.Visible}

    def part(name: str) -> Part:
        rows = book.get_sheet_by_name(name).to_python(skip_empty_area=False)  # so a line's number is its row's
        heading = f'Sheet "{name}"{", hidden" * (name in hidden)}, {len(rows):,} row{"s" * (len(rows) != 1)}'
        cells = [[_cell(value) for value in row] for row in rows]
        return heading, _table(cells, *(hidden_in(archive, name) if archive else (set(), set()))), b""

    parts = _fitting(map(part, chosen), room)
    return parts, f"Its sheets are {listing}. For another, call again with `sheet`." * (len(parts) < len(names))


def _table(rows: list[list[str]], hidden_rows: set[int], hidden_columns: set[int]) -> str:
    """Each hidden cell or row is marked, as any range of lines may be read alone."""
    lines = []
    for number, row in enumerate(rows, 1):
        line = row_of([f"{cell} (hidden)" if cell and at in hidden_columns else cell for at, cell in enumerate(row, 1)])
        lines.append(f"{line} (hidden row)" if line and number in hidden_rows else line)
    return "\n".join(lines)


def _cell(value: object) -> str:
    match value:
        case bool():
            return str(value).upper()
        case float():
            return f"{value:.15g}"  # a spreadsheet's own precision
        case datetime.datetime() if value.time() == datetime.time():
            return str(value.date())
    return " ".join(str(value).split())
