"""Excel workbooks."""

import zipfile
from datetime import date

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl.drawing.image import Image as Picture

from common.errors import UserError
from tests.common.data.loading import RED, essence, png, read, write

HEADER = ["question", "A", "B", "answer"]
ROW = ["Which?", "x", "y", "B"]
EXPECTED = [("Which?", ("x", "y"), "B", [])]


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    return book


def saved(folder, book):
    book.save(folder / "q.xlsx")
    return folder / "q.xlsx"


def with_option(folder, value, style=None):
    book = workbook(one=[HEADER, ["Which?", value, "y", "B"]])
    if style:
        book["one"]["B2"].number_format = style
    return saved(folder, book)


def test_a_sheet_as_people_keep_it(tmp_path):
    write(tmp_path / "red.png", png())
    header = [None, " Question ", "A", "B", "C", "Answer", "image"]
    rows = [
        ["My quiz"],
        [],
        header,
        [None, "Two_x000D_\nlines?", "007", "None", None, "b", "red.png"],
    ]
    rows += [[], [None, "Sum?", None, None, None, 0], header, [None, "Is it?", 1, 2.5, 3, "C"]]
    book = workbook(quiz=rows, empty=[])
    book["quiz"].merge_cells("G4:G6")
    write(tmp_path / "~$q.xlsx", "Excel's lock")
    for path in saved(tmp_path, book), tmp_path:
        dataset = read(path)
        assert essence(dataset) == [
            ("Two\nlines?", ("007", "None"), "B", [RED]),
            ("Sum?", (), "0", [RED]),
            ("Is it?", ("1", "2.5", "3"), "C", []),
        ]
        assert dataset.questions[2].place.endswith("q.xlsx, sheet quiz, row 8")


@pytest.mark.parametrize(
    ("value", "style", "shown"),
    [
        (3.0, None, "3"),
        (0.1 + 0.2, None, "0.3"),
        (0.00001, None, "0.00001"),
        (1.5, "0.00", "1.50"),
        (0.125, "0.00", "0.13"),
        (7, "000", "007"),
        (0.5, "0%", "50%"),
        (-1234.5, "#,##0.00", "-1,234.50"),
    ],
)
def test_a_number_is_read_as_it_is_shown(tmp_path, value, style, shown):
    dataset = read(with_option(tmp_path, value, style))
    assert (dataset.questions[0].options, dataset.notes) == ((shown, "y"), [])


@settings(max_examples=20)
@given(
    st.text("ab 01.,\n'\"é<&", min_size=1).map(str.strip).filter(bool)
    | st.integers(-(10**12), 10**12)
)
def test_a_text_or_a_whole_number_comes_back(tmp_path_factory, value):
    dataset = read(with_option(tmp_path_factory.getbasetemp(), value))
    assert dataset.questions[0].options == (str(value), "y")


@pytest.mark.parametrize(
    ("value", "style", "text"),
    [(date(2024, 1, 2), "d-mmm", "2024-01-02"), (0.5, "# ?/?", "0.5"), (5, '"$"0', "5")],
)
def test_a_style_that_is_not_followed_is_pointed_out(tmp_path, value, style, text):
    dataset = read(with_option(tmp_path, value, style))
    assert dataset.questions[0].options == (text, "y")
    assert "in `A` is not read in the style of its cell" in dataset.notes[0]


@pytest.mark.parametrize(("value", "words"), [("=1+1", "never calculated"), ("#VALUE!", "#VALUE!")])
def test_a_cell_with_no_value_costs_its_row(tmp_path, value, words):
    dataset = read(saved(tmp_path, workbook(one=[[*HEADER, "C"], ROW, [*ROW, value]])))
    reason = dataset.skipped.pop().reason
    assert "cell E3" in reason and words in reason and essence(dataset) == EXPECTED


def test_a_formula_gives_its_saved_value(tmp_path):
    calculated = tmp_path / "calculated.xlsx"
    with (
        zipfile.ZipFile(with_option(tmp_path, "=1+1")) as old,
        zipfile.ZipFile(calculated, "w") as new,
    ):
        for name in old.namelist():
            content = old.read(name).replace(b"<v />", b"<v></v>").replace(b"<v/>", b"<v></v>")
            new.writestr(name, content.replace(b"<v></v>", b"<v>2</v>"))
    dataset = read(calculated)
    assert dataset.questions[0].options == ("2", "y") and "formula in `A`" in dataset.notes[0]


def test_several_sheets_are_splits_and_an_unread_one_is_named(tmp_path):
    other = [HEADER, ["Other?", "x", "y", "A"]]
    book = workbook(Train=other, Test=[HEADER, ROW], old=other, notes=[["To do"], ["More"]])
    book["old"].sheet_state = "hidden"
    dataset = read(saved(tmp_path, book))
    assert essence(dataset) == EXPECTED
    assert [note.split()[1] for note in dataset.notes if "unread" in note] == ["old", "notes"]
    topics = read(saved(tmp_path, workbook(algebra=[HEADER, ROW], geometry=[HEADER, ROW])))
    assert essence(topics) == EXPECTED * 2 and "Reading them all" in topics.notes[0]


def test_a_workbook_beside_other_data_is_no_split(tmp_path):
    saved(tmp_path, workbook(one=[["Notes"]]))
    write(tmp_path / "rows.csv", "question,A,B,answer\nWhich?,x,y,B\n")
    assert essence(read(tmp_path)) == EXPECTED


def test_a_workbook_that_cannot_be_read_rightly_is_refused(tmp_path):
    pictured = workbook(one=[HEADER, ROW])
    pictured["one"].add_image(Picture(write(tmp_path / "red.png", png())), "E2")
    for book, words in (
        (pictured, "has pictures in it"),
        (workbook(one=[["frage", "antwort"]]), "frage,antwort.*dataset.columns.question"),
        (workbook(one=[[*HEADER, "a"]]), "sheet one has two columns"),
        (workbook(one=[HEADER]), "holds no rows"),
    ):
        with pytest.raises(UserError, match=words):
            read(saved(tmp_path, book))
    with pytest.raises(UserError, match=r"not an \.xlsx workbook"):
        read(write(tmp_path / "q.xlsx", "question,answer\n"))


def test_raised_and_lowered_text_keeps_its_place(tmp_path):
    from openpyxl.cell.rich_text import CellRichText, InlineFont, TextBlock

    up, down = (TextBlock(InlineFont(vertAlign=f"{to}script"), "2") for to in ("super", "sub"))
    file = with_option(tmp_path, CellRichText("10", up, " CO", down))
    assert read(file).questions[0].options[0] == "10^{2} CO_{2}"
