"""PDF, Word and Excel files for tests, from libraries other than those that swarm reads them with."""

import io

import docx
import openpyxl
from reportlab.lib.utils import ImageReader
from reportlab.pdfgen.canvas import Canvas


def pdf(*pages, **options):
    """A page is a text, the bytes of an image that fills it, or a function that draws on the canvas."""
    canvas = Canvas(buffer := io.BytesIO(), (600, 800), **options)
    for page in pages:
        if callable(page):
            page(canvas)
        elif isinstance(page, bytes):
            canvas.drawImage(ImageReader(io.BytesIO(page)), 0, 0, 600, 800)
        else:
            for number, line in enumerate(page.splitlines()):
                canvas.drawString(20, 780 - 14 * number, line)
        canvas.showPage()
    canvas.save()
    return buffer.getvalue()


def word(title, *paragraphs, rows=()):
    document = docx.Document()
    document.add_heading(title)
    for text in paragraphs:
        document.add_paragraph(text)
    if rows:
        for cells, texts in zip(document.add_table(len(rows), len(rows[0])).rows, rows, strict=True):
            for cell, text in zip(cells.cells, texts, strict=True):
                cell.text = text
    return saved(document)


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return saved(book)


def saved(document):
    document.save(buffer := io.BytesIO())
    return buffer.getvalue()
