import json
import sys

import pytest

from common.errors import UserError
from tests.helpers import read_jsonl, run_here

OPTIONS = ["1.50", "007", "None"]
ROWS = [
    {"response": "<think>So.\u2028</think><answer>B</answer>", "options": OPTIONS, "gold": "B"},
    {"response": "The answer is (C).", "options": OPTIONS, "gold": "B", "id": "second"},
    {"response": "", "options": OPTIONS},
]
CLEAN = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)


def score(folder, content, *overrides):
    (folder / "in.jsonl").write_bytes(content if isinstance(content, bytes) else content.encode())
    run_here(folder / "out", "task=score", f"input={folder / 'in.jsonl'}", *overrides)
    return read_jsonl(folder / "out" / "scores.jsonl")


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.rstrip("\n"),
        "\ufeff" + CLEAN.replace("\n", "\r\n\r\n"),
        CLEAN.replace('"gold": "B"', '"gold": " (b)"'),
        CLEAN.replace('"gold": "B"', '"gold": "007"'),
    ],
)
def test_each_line_gets_its_answer_and_terms(tmp_path, content):
    assert [(row["answer"], row["terms"], row["reward"]) for row in score(tmp_path, content)] == [
        ("B", {"accuracy": 1, "format": 1}, 1.5),
        ("C", {"accuracy": 0, "format": 0}, 0),
        (None, {"accuracy": None, "format": 0}, 0),
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN + "{oops\n", "line 4, column 2 is not JSON"),
        (CLEAN + '{"response": "A"}', "line 4: `options` is missing"),
        ('{"response": null, "options": ["a", "b"]}', "line 1: .*`response` is text"),
        ('{"response": "A", "options": ["a", "b"], "gold": 1}', "count from 0 or from 1"),
        ('{"response": "A", "options": ["a", "b"], "gold": "C"}', "letter from A to B"),
        ('{"response": "A", "options": ["x", "a"], "gold": "a"}', "could be A or B"),
        ("[" * 100_000, "line 1"),
        ("\n", "holds no responses"),
        (CLEAN.encode("utf-16"), "Save it as UTF-8"),
    ],
    ids=range(9),
)
def test_a_bad_file_is_named_by_line_and_leaves_the_old_scores(tmp_path, content, message):
    before = score(tmp_path, CLEAN)
    with pytest.raises(UserError, match=message):
        score(tmp_path, content)
    assert read_jsonl(tmp_path / "out" / "scores.jsonl") == before


def test_users_terms_see_the_other_fields(tmp_path):
    (tmp_path / "mine.py").write_text(
        "def term(id, **_): return [float(i == 'second') for i in id]"
    )
    rows = score(tmp_path, CLEAN, f"+reward.custom.mine={tmp_path}/mine.py:term")
    assert [row["terms"]["mine"] for row in rows] == [0, 1, 0]


def test_real_responses_are_scored_in_order(tmp_path, shared_data):
    source = shared_data / "responses" / "unlabelled.jsonl"
    rows = score(tmp_path, source.read_bytes())
    assert [row["id"] for row in rows] == [row["id"] for row in read_jsonl(source)]


def test_lettered_options_and_the_answer_field_of_a_rollout(tmp_path):
    (tmp_path / "mine.py").write_text("def term(answer, **_): return [float(answer == ['B'])]")
    row = {"response": "<answer>heron</answer>", "options": ["A. heron", "B. owl"], "id": None}
    content = json.dumps(row | {"answer": "A", "gold": "owl"})
    (scored,) = score(tmp_path, content, f"+reward.custom.mine={tmp_path}/mine.py:term")
    assert (scored["id"], scored["answer"], scored["terms"]["mine"]) == ("in.jsonl:1", "A", 1)


@pytest.mark.parametrize("gold", ["1/100000", 1e-5, r"$10^{-5}$"])
def test_open_questions_are_scored(tmp_path, gold):
    rows = [{"response": rf"\boxed{{{n}}}", "options": [], "gold": gold} for n in ("0.00001", "1")]
    scored = score(tmp_path, "\n".join(map(json.dumps, rows)))
    assert [(row["answer"], row["terms"]["accuracy"]) for row in scored] == [
        ("0.00001", 1),
        ("1", 0),
    ]


TERM = """
from common.rewards.term import Judgement

class Length:
    def judge(self, groups, context):
        return [[Judgement(len(r.text)) for r in group.responses] for group in groups]
"""


def test_a_term_is_found_in_the_working_directory(tmp_path, monkeypatch):
    (tmp_path / "term_beside_me.py").write_text(TERM)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [folder for folder in sys.path if folder])
    term = "+reward.terms.length._target_=term_beside_me.Length", "+reward.alpha.length=1"
    lengths = [row["terms"]["length"] for row in score(tmp_path, CLEAN, *term)]
    assert lengths == [len(row["response"]) for row in ROWS]


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("_target_=no_such_module.Term", "cannot be built.*no_such_module"),
        ("_target_=builtins.object", "a `judge` method"),
        ("target=a.B", "needs a _target_"),
    ],
)
def test_a_term_that_cannot_be_built_is_named(tmp_path, setting, cause):
    with pytest.raises(UserError, match=rf"(?s)reward\.terms\.mine.*{cause}"):
        score(tmp_path, CLEAN, f"+reward.terms.mine.{setting}", "+reward.alpha.mine=1")
