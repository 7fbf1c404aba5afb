import datetime
import io
import random
import zipfile

import docx
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from swarm.tools.parsing import documents
from tests.support.documents import pdf, saved, word, workbook
from tests.support.pictures import color_at, opened, picture


def read(data, pages="", sheet="", as_images=False, room=30_000, sees=True):
    return documents.read(data, pages, sheet, as_images, room, sees)


def archive(**files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as writer:
        for name, data in files.items():
            writer.writestr(name, data)
    return buffer.getvalue()


def test_a_pdf_is_read_by_page_as_far_as_there_is_room():
    data = pdf("Müller owes €12.\nDue in May.", "x" * 80, "", "Four")
    assert read(data, "3-,1") == (
        [
            ("Page 3 of 4", "(It is blank.)", b""),
            ("Page 4 of 4", "Four", b""),
            ("Page 1 of 4", "Müller owes €12.\nDue in May.", b""),
        ],
        "",
    )
    parts, note = read(data, room=100)
    assert (len(parts), note) == (1, 'For more, call again with pages="2-4".')


def test_scans_and_drawings_come_as_pictures_a_few_at_a_time():
    def stamped(canvas):
        canvas.drawInlineImage(opened(picture("blue")), 0, 0, 600, 800)
        canvas.drawString(10, 10, "Scanned with an app")

    parts, note = read(
        pdf(picture("red"), stamped, lambda canvas: canvas.rect(0, 0, 600, 800, fill=1), *[picture()] * 3)
    )
    assert [color_at(opened(image)) for *_, image in parts] == [(1, 0, 0), (0, 0, 1), (0, 0, 0), (1, 0, 0)]
    assert parts[1][:2] == ("Page 2 of 6, a scan or a picture", "Scanned with an app") and '"5-6"' in note


def test_a_page_with_text_and_a_chart_offers_its_picture():
    def report(canvas):
        canvas.drawInlineImage(opened(picture("blue")), 200, 300, 200, 200)
        for line in range(10):
            canvas.drawString(20, 700 - 14 * line, "Sales rose, as the chart shows.")

    ((heading, _, image),), _ = read(data := pdf(report))
    assert 'pages="1" and as_images=true' in heading and not image
    assert color_at(opened(read(data, as_images=True)[0][0][2])) == (0, 0, 1)


@pytest.mark.parametrize("turned", [False, True])
@pytest.mark.parametrize("by_column", [False, True])
def test_a_pdfs_table_keeps_its_columns(by_column, turned):
    rows = [("Item", "Debit", "Credit"), ("Rent for the little mill", "40.00", ""), ("Refund", "", "40.00")]

    def statement(canvas):
        if turned:
            canvas.translate(600, 0)
            canvas.rotate(90)
        cells = [(x, y, text) for y, row in enumerate(rows) for x, text in enumerate(row)]
        for x, y, text in sorted(cells) if by_column else cells:
            canvas.drawString(20 + 150 * x, 500 - 16 * y, text)

    ((heading, text, _),), _ = read(pdf(statement))
    head, rent, refund = text.split("\n")
    assert (rent.index("40.00"), refund.index("40.00")) == (head.index("Debit"), head.index("Credit"))
    assert rent.startswith("Rent for the little mill  ") and "as_images=true" in heading


def test_columns_of_prose_are_read_one_after_the_other():
    lines = [f"This is line {number} of an article in two col-" for number in range(8)]

    def article(canvas):
        for number, line in enumerate(lines):
            canvas.drawString(20 + 280 * (number // 4), 700 - 14 * (number % 4), line)

    assert read(pdf(article))[0][0][1] == "\n".join(lines)


def test_a_tiff_is_read_by_page():
    first, *others = (opened(picture(color)) for color in ["red", "blue", *["lime"] * 4])
    first.save(buffer := io.BytesIO(), "tiff", save_all=True, append_images=others)
    ((heading, _, image),), _ = read(data := buffer.getvalue(), "2")
    assert (heading, color_at(opened(image))) == ("Page 2 of 6", (0, 0, 1))
    assert read(data)[1] == 'For more, call again with pages="5-6".'
    whole, *_, cut = read(data[: len(data) // 4])[0]
    assert whole[2] and "damaged" in cut[0]


def test_a_model_without_images_is_not_sent_after_pictures():
    parts, note = read(pdf(*[picture()] * 6, "The end"), sees=False)
    assert parts[0] == ("Page 1 of 7, a scan or a picture, which you cannot see", "", b"")
    assert (parts[-1][1], note) == ("The end", "")


def test_hidden_rows_and_columns_are_marked():
    book = openpyxl.load_workbook(io.BytesIO(workbook(A=[[1, 2]], B=[["a", "b", "c", "d"], [1], [5, 6, 7, 8]])))
    book["B"].row_dimensions[2].hidden = True
    book["B"].column_dimensions.group("B", "C", hidden=True)
    plain, marked = (text for _, text, _ in read(saved(book))[0])
    assert plain == "| 1 | 2 |"
    assert marked.split("\n") == [
        "| a | b (hidden) | c (hidden) | d |",
        "| 1 |  |  |  | (hidden row)",
        "| 5 | 6 (hidden) | 7 (hidden) | 8 |",
    ]


def test_what_was_filled_into_a_form_is_read():
    def form(canvas):
        canvas.drawString(20, 700, "Tenant:")
        canvas.acroForm.textfield(name="tenant", value="Ann Berg", x=80, y=690)

    assert read(pdf(form))[0][0][1] == "Tenant:\n[Field tenant: Ann Berg]"


@given(st.lists(st.integers(1, 30), min_size=1, unique=True))
def test_the_pages_that_a_note_names_are_those_that_are_left(numbers):
    assert documents.chosen_pages(documents.spans(numbers), 30) == numbers


def test_a_word_file_keeps_its_headings_and_its_tables_columns():
    data = word("Lease", "Rent is <b> 900 € & more.", rows=[("Who", "Room", "Share"), ("", "5", "7")])
    expected = "# Lease\n\nRent is <b> 900 € & more.\n\n| Who | Room | Share |\n| | 5 | 7 |"
    assert read(data) == ([("", expected, b"")], "")


def test_a_word_files_pictures_headers_and_comments_are_not_passed_over():
    document = docx.Document()
    document.sections[0].header.paragraphs[0].text = "Invoice 4471"
    document.add_comment(document.add_paragraph("Pay 900").runs, "Too much", author="Ann")
    document.add_picture(io.BytesIO(picture()))
    text = read(saved(document))[0][0][1]
    assert all(each in text for each in ("Invoice 4471", "Pay 900", "Too much", "[Picture: not shown]"))


def test_a_workbook_is_read_by_sheet_with_each_cell_in_its_place():
    values = [
        None,
        12,
        0.1 + 0.2,
        True,
        datetime.date(2026, 3, 1),
        datetime.datetime(2026, 3, 1, 9, 30),
        "a|b\nc",
        "007",
    ]
    data = workbook(March=[[], values], April=[[1234567890123, "#DIV/0!"]])
    row = r"|  | 12 | 0.3 | TRUE | 2026-03-01 | 2026-03-01 09:30:00 | a\|b c | 007 |"
    april = ('Sheet "April", 1 row', "| 1234567890123 | #DIV/0! |", b"")
    assert read(data) == ([('Sheet "March", 2 rows', f"\n{row}", b""), april], "")
    for sheet in ("april ", "2"):
        assert read(data, sheet=sheet) == (
            [april],
            'Its sheets are "March", "April". For another, call again with `sheet`.',
        )


def test_a_formula_that_was_never_computed_is_not_passed_off_as_an_empty_cell():
    assert read(workbook(Sums=[[1, '=A1&"<"', 2]]))[0][0][1] == '| 1 | =A1&"<" (not computed) | 2 |'


@pytest.mark.parametrize(
    ("make", "choice", "why"),
    [
        (lambda: pdf("Secret", encrypt="password"), {}, "encrypted"),
        (lambda: pdf("Cut short")[:300], {}, "damaged"),
        (lambda: pdf("One"), {"pages": "2"}, "pages 1 to 1"),
        (lambda: pdf("One"), {"pages": "first"}, "must be like"),
        (lambda: word("Cut short")[:3000], {}, "damaged"),
        (lambda: workbook(March=[]), {"sheet": "May"}, 'no sheet "May", but "March"'),
        (lambda: archive(**{"xl/workbook.xml": random.Random(0).randbytes(99)}), {}, "damaged"),
        (lambda: archive(notes="text"), {}, "ZIP archive"),
        (lambda: bytes.fromhex("d0cf11e0") + "EncryptedPackage".encode("utf-16-le"), {}, "encrypted"),
        (lambda: bytes.fromhex("d0cf11e0") + "WordDocument".encode("utf-16-le"), {}, "old format"),
    ],
)
def test_what_cannot_be_read_says_why(make, choice, why):
    with pytest.raises(ValueError, match=why):
        read(make(), **choice)
