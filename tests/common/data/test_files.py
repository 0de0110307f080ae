"""The same questions from every format, however it was saved."""

import json

import pytest

from common.config.sections.dataset import ColumnsConfig
from common.data import files
from common.data.datasets import load_dataset
from common.errors import UserError
from tests.common.data.loading import essence, read, settings, write

ROWS = [
    {"question": "Which, é?\nPick.", "options": ["007", "1.50", "None"], "answer": "B"},
    {"question": "Yes?", "options": ["yes", "NA"], "answer": "A"},
    {"question": "How much?", "options": [], "answer": "0.50"},
]
EXPECTED = [(row["question"], tuple(row["options"]), row["answer"], []) for row in ROWS]
HEADER = "question,A,B,C,answer\n"
BODY = '"Which, é?\nPick.",007,1.50,None,B\nYes?,yes,NA,,A\nHow much?,,,,0.50\n'
CSV = HEADER + BODY
LINES = "".join(json.dumps(row) + "\n" for row in ROWS)


def delimited(delimiter):
    return CSV.replace(",", delimiter).replace(f"{delimiter} é", ", é")


SAVED = {
    "rows.json": ROWS,
    "rows.jsonl": ROWS,
    "rows.parquet": ROWS,
    "keyed.json": {str(n): row for n, row in enumerate(ROWS, start=1)},
    "wrapped.json": {"version": 1, "data": ROWS},
    "lines.json": LINES,
    "list.jsonl": json.dumps(ROWS, indent=1),
    "pasted.csv": CSV.replace(" ", "\xa0"),
    "numbers.jsonl": LINES.replace('"1.50"', "1.50").replace('"0.50"', "0.50"),
    "windows.jsonl": ("\n" + LINES + "\n").replace("\n", "\r\n").encode("utf-8-sig"),
    "clean.csv": CSV,
    "tabs.tsv": delimited("\t"),
    "WINDOWS.CSV": CSV.replace("\n", "\r\n").encode("utf-8-sig"),
    "semicolons.csv": "sep=;\n" + delimited(";"),
    "title.csv": "Questions, with answers,,,\n,,,,\n" + CSV.replace("Yes?", "\n,,,,\nYes?"),
    "headers.csv": " Question ,Option A,Option B,Option C,ANSWER,,\n" + BODY,
    "golds.csv": CSV.replace(",B\n", ",1.50\n").replace(",A\n", ",(a)\n"),
    "joined.csv": CSV.replace("Yes?", HEADER + "Yes?").replace(",yes,", ", yes ,"),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_file_as_people_save_it_gives_the_same_questions(tmp_path, name):
    dataset = read(write(tmp_path / name, SAVED[name]))
    assert essence(dataset) == EXPECTED
    assert [question.id for question in dataset.questions] == ["1", "2", "3"]


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("a.xls", "x", "Use .json"),
        ("a.pkl", "x", "Use .json"),
        ("a.csv", CSV.encode("cp1252"), "Save it as UTF-8"),
        ("a.csv", "frage,antwort\nx,y\n", "frage,antwort.*dataset.columns.question"),
        ("a.csv", "question,A,a,answer\n", "two columns"),
        ("a.csv", HEADER + '"Open,1,2,,A\nNext,1,2,,A\n', "line 2.*Close the quote"),
        ("a.csv", HEADER, "holds no rows"),
        ("a.json", '[{"question": "x",}]', "not JSON.*line 1"),
        ("a.json", "[" * 100_000, "not JSON"),
        ("a.json", "3", "list of objects"),
        ("a.parquet", "x", "not a whole Parquet file"),
        ("a.jsonl", [{"q": "x", "answer": "1"}], "only q, answer.*dataset.columns.question"),
        ("a.jsonl", [{"question": "x", "opts": [1, 2], "answer": "A"}], "dataset.columns.options"),
    ],
    ids=range(13),
)
def test_a_file_that_cannot_be_read_is_refused_with_the_way_out(tmp_path, name, content, words):
    with pytest.raises(UserError, match=f"{name}.*{words}"):
        read(write(tmp_path / name, content))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"answer": "D"}, "from A to B"),
        ({"answer": None}, "no gold"),
        ({"answer": 1}, "dataset.gold_numbers"),
        ({"question": " "}, "question is empty"),
        ({"question": {"a": 1}}, "must be text"),
        ({"question": "<image> What?"}, "1 <image> marks, but it has 0 images"),
        ({"question": "x" * 100_001}, "limit of 100000"),
        ({"options": ["x" * 100_001, "y"]}, "limit of 100000"),
        ({"options": list(range(27))}, "2 to 26 options, not 27"),
        ({"options": ["a", "", "c"]}, "option B is empty"),
        ({"images": ["a.png"] * 33}, "limit of 32"),
        ({"images": "https://example.invalid/a.png"}, "never fetched"),
        ({"images": "*" * 100}, "neither a file nor base64"),
        ({"images": 3.5}, "neither a path"),
    ],
    ids=range(14),
)
def test_a_bad_row_is_skipped_with_its_file_line_and_reason(tmp_path, change, words):
    dataset = read(file := write(tmp_path / "a.jsonl", [ROWS[0], ROWS[1] | change, ROWS[2]]))
    (skipped,) = dataset.skipped
    assert (skipped.place, skipped.is_bad, len(dataset.questions)) == (f"{file}, line 2", True, 2)
    assert words in skipped.reason and len(skipped.reason) < 300


def test_a_broken_line_costs_only_itself(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_ROW_SIZE", 200)
    lines = read(write(tmp_path / "a.jsonl", "{\n[]\n" + "x" * 500 + "\n" + LINES))
    table = read(write(tmp_path / "a.csv", CSV + 'Is it 1,5?,a,b,c,A\n"x"y,a,b,c,A\n'))
    assert len(lines.questions) == len(table.questions) == 3
    found = [(row.place[-1], row.reason) for row in lines.skipped + table.skipped]
    reasons = "not JSON", "not a JSON object", "above the limit", "6 cells", "cannot be split"
    assert [line for line, _ in found] == ["1", "2", "3", "6", "7"]
    assert all(words in reason for (_, reason), words in zip(found, reasons, strict=True))


def numbered(tmp_path, golds, **changes):
    rows = [{"question": "n?", "options": ["2", "1", "30"], "answer": gold} for gold in golds]
    return read(write(tmp_path / "a.jsonl", rows), **changes)


@pytest.mark.parametrize("golds", [[1, 2], ["1", "2"], ["0", "1", "2"], [1.0]])
def test_a_number_as_gold_needs_its_setting(tmp_path, golds):
    with pytest.raises(UserError, match=r"line 1.*from 0 or from 1.*dataset\.gold_numbers"):
        numbered(tmp_path, golds)


@pytest.mark.parametrize(
    ("golds", "setting", "letters"),
    [
        ([1, "2", 3], "from_0", "BC"),
        ([0, 1, "2", 30], "from_1", "AB"),
        ([1, "2", 3], "text", "BA"),
        # Other rows show that this file gives the option's text.
        (["1", "30"], None, "BC"),
        ([2, 30], None, "AC"),
    ],
)
def test_a_number_as_gold_with_its_meaning_known(tmp_path, golds, setting, letters):
    dataset = numbered(tmp_path, golds, gold_numbers=setting)
    assert "".join(question.gold for question in dataset.questions) == letters
    assert len(dataset.skipped) == len(golds) - len(letters)


def test_columns_can_be_named_and_the_others_are_kept(tmp_path):
    row = {"n": 7, "q": "Why?", "x": "1", "y": "2", "meta": {"key": "b"}, "why": "So.", "level": 3}
    columns = ColumnsConfig("Q", ("x", "y"), "meta.key", rationale="why", id="n")
    dataset = read(file := write(tmp_path / "a.jsonl", [row, row]), columns=columns)
    assert essence(dataset) == [("Why?", ("1", "2"), "B", [])] * 2
    first, second = dataset.questions
    assert (first.id, second.id, first.rationale, first.columns) == ("7", "7#2", "So.", row)
    with pytest.raises(UserError, match=r"no `picture`.*dataset\.columns\.images"):
        read(file, columns=ColumnsConfig("q", answer="x", images="picture"))


def many(numbers):
    return [{"question": f"What is {n}?", "options": ["x", "y"], "answer": "A"} for n in numbers]


def test_a_held_out_question_stays_so_when_rows_are_added_or_sorted(tmp_path):
    def held_out(numbers):
        dataset = load_dataset(settings("file", write(tmp_path / "a.jsonl", many(numbers))))
        assert len(dataset.train) + len(dataset.validation) == len(numbers)
        return {question.text for question in dataset.validation}

    first = held_out(range(500))
    assert 30 < len(first) < 70
    assert held_out(range(599, -1, -1)) - held_out(range(500, 600)) == first


def test_validation_from_a_second_file_a_folder_or_a_split_column(tmp_path):
    train, val = write(tmp_path / "train.jsonl", many([1, 2])), write(tmp_path / "val.csv", CSV)
    rows = [row | {"split": "train"} for row in many([1, 2])] + [r | {"split": "dev"} for r in ROWS]
    for config in (
        settings("file", train, validation_path=str(val)),
        settings("file", tmp_path),
        settings("file", write(tmp_path / "both" / "all.json", rows)),
    ):
        dataset = load_dataset(config)
        assert (len(dataset.train), [q.gold for q in dataset.validation]) == (2, ["B", "A", "0.50"])
        assert len({question.id for question in dataset.questions}) == 5
    unassigned = load_dataset(settings("file", write(tmp_path / "all.json", rows + many([3]))))
    assert len(unassigned.questions) == 5 and "`split` is empty" in unassigned.skipped[0].reason


@pytest.mark.parametrize(
    ("others", "gold"), [(["Iron"], "A"), (["B"], "C"), ([], "C"), (["Iron", "B"], None)]
)
def test_a_capital_that_is_also_an_option_follows_the_other_rows(tmp_path, others, gold):
    rows = "".join(f"Which metal?,Iron,Tin,Zinc,{other}\n" for other in others)
    dataset = read(write(tmp_path / "q.csv", f"question,A,B,C,answer\nScurvy?,C,D,K,C\n{rows}"))
    assert {question.text: question.gold for question in dataset.questions}.get("Scurvy?") == gold
    assert ["another's text" in row.reason for row in dataset.skipped] == [True] * (gold is None)


def test_letters_as_golds_do_not_show_that_a_number_is_a_text(tmp_path):
    rows = "question,A,B,C,answer\nOne?,x,y,z,B\nTwo?,x,y,z,C\nSum?,2,4,6,2\n"
    (skipped,) = read(write(tmp_path / "q.csv", rows)).skipped
    assert "from 0 or from 1" in skipped.reason


def test_small_letters_as_golds_show_that_the_options_were_missed(tmp_path):
    with pytest.raises(UserError, match=r"dataset\.columns\.options"):
        read(write(tmp_path / "q.csv", "question,opt1,opt2,answer\nWhich?,x,y,b\n"))


def test_a_worked_solution_gives_the_answer_after_its_hashes(tmp_path):
    rows = [{"question": "What is 3 + 4?", "answer": "3 + 4 = <<3+4=7>>7\n#### 7"}]
    assert read(write(tmp_path / "q.jsonl", rows)).questions[0].gold == "7"
