import datetime
import json

import pandas
import pytest
from hypothesis import given
from hypothesis import strategies as st

from common.config.load import compose_config
from common.data.datasets import load_evaluation
from common.data.question import Question
from common.errors import UserError
from common.evaluation.columns import BLANK, check_columns, column_values, group_by_columns

DAY = datetime.datetime(2024, 3, 1)
CELLS = [
    {"level": 3, "share": 0.5, "hard": True, "tags": ["b", "a"], "day": DAY, "info": {"n": 10}},
    {"level": None, "share": 2.0, "hard": False, "tags": [], "day": None, "info": {"n": None}},
]
EXPECTED = [
    {"level": "3", "share": "0.5", "hard": "true", "tags": "a, b", "day": "2024-03-01"}
    | {"info.n": "10", "info": "n: 10"},
    {"level": BLANK, "share": "2", "hard": "false", "tags": BLANK, "day": BLANK}
    | {"info.n": BLANK, "info": BLANK},
]
WRITERS = {
    "csv": lambda table, path: table.to_csv(path, index=False),
    "xlsx": lambda table, path: table.to_excel(path, index=False),
    "parquet": lambda table, path: table.to_parquet(path),
    "jsonl": lambda table, path: table.to_json(
        path, orient="records", lines=True, date_format="iso"
    ),
}


def having(name="q", **columns):
    return Question(name, "Which?", (), "1", columns=columns)


@pytest.mark.parametrize("suffix", WRITERS)
def test_every_format_gives_the_same_values(suffix, tmp_path):
    rows = [{"question": f"What is {n} + 1?", "answer": "x"} | row for n, row in enumerate(CELLS)]
    WRITERS[suffix](pandas.DataFrame(rows), path := tmp_path / f"sums.{suffix}")
    config = compose_config(["task=eval", "dataset=file", f"dataset.path={path}"])
    questions = load_evaluation(config.dataset).questions
    check_columns("task.by", list(EXPECTED[0]), questions)
    assert [column_values(one, list(EXPECTED[0])) for one in questions] == EXPECTED


@pytest.mark.parametrize(
    "columns",
    [
        {"extra_info": {"level": 2}},
        {"Extra Info": {"Level": " 2 "}},
        {"extra_info.level": "2.0"},
        {"extra_info": json.dumps({"level": 2, "seen": None})},
        {"extra_info": repr({"level": 2, "seen": None, 7: 7})},
    ],
)
def test_a_nested_column_is_found_however_it_was_saved(columns):
    assert column_values(having(**columns), ["extra_info.level"]) == {"extra_info.level": "2"}


@pytest.mark.parametrize("text", ["007", "1.10", "2E4", "None", "{x}", "{1, 2}", "[0, 1)", "Easy"])
def test_a_text_that_only_looks_like_something_else_stays(text):
    assert column_values(having(kind=text), ["kind"]) == {"kind": text}


@pytest.mark.parametrize(
    ("cell", "value"), [(1e-5, "0.00001"), ("2.50E+01", "25"), ("1E+02", "100"), ("NaN", BLANK)]
)
def test_a_number_is_read_as_programs_write_it(cell, value):
    assert column_values(having(size=cell), ["size"]) == {"size": value}


def test_an_unknown_column_is_refused_with_those_that_exist():
    questions = [having(source="a"), having(extra_info={"level": None})]
    check_columns("task.by", ["source", "extra_info.level"], questions)
    with pytest.raises(UserError) as refused:
        check_columns("task.by", ["source", "level"], questions)
    assert str(refused.value) == (
        "task.by has level, which is no column of these questions. "
        "Did you mean extra_info.level? They have source, extra_info.level."
    )


def test_values_come_in_a_readers_order_with_blanks_last():
    cells = ["grade10", None, 10, "Grade3", -1, "grade2", 9.5, 10.0]
    questions = [having(str(n), grade=cell) for n, cell in enumerate(cells)]
    records = [{"question_id": one.id} for one in questions]
    groups = group_by_columns(records, questions, ["grade"])["grade"]
    assert list(groups) == ["-1", "9.5", "10", "grade2", "Grade3", "grade10", BLANK]
    assert groups["10"] == [records[2], records[7]]


ANY_CELL = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text("{}[]':,. 01a²٣\ud800\n"),
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from("ab"), inner),
    max_leaves=4,
)


@given(st.lists(ANY_CELL, max_size=4))
def test_each_record_lands_under_one_printable_value(cells):
    questions = [having(str(n), a=cell) for n, cell in enumerate(cells)]
    records = [{"question_id": one.id} for one in questions]
    for groups in group_by_columns(records, questions, ["a", "a.b"]).values():
        assert sorted(r["question_id"] for g in groups.values() for r in g) == [
            one.id for one in questions
        ]
        assert all(value.strip().encode() and "\n" not in value for value in groups)
