import json
import shutil

import pytest

from common.config.load import compose_config
from common.errors import UserError
from common.files import write_jsonl
from common.formats import write_versioned
from common.reporting.comparison import compare_folders, write_comparison
from common.reporting.comparison_cases import changed_questions
from common.reporting.own_files import is_ours
from common.tasks.dispatch import run_task
from tests.common.reporting.answered_folders import (
    line,
    lines,
    readings,
    write_evaluation,
    write_measured,
    write_setup,
)
from tests.common.reporting.released import released
from tests.helpers import read_jsonl, read_summary, run_here

LOW, HIGH, NONE = [0.0] * 12, [1.0] * 12, [None] * 12


def evaluations(folder, before, after, *overrides):
    return write_evaluation(folder / "a", before), write_evaluation(folder / "b", after, *overrides)


def measured(folder, trained_on=(), **pairs):
    old, new = (readings(**{name: pair[n] for name, pair in pairs.items()}) for n in (0, 1))
    after = write_measured(folder / "after", new, trained_on=trained_on)
    return write_measured(folder / "before", old), after


@pytest.mark.parametrize(
    ("pairs", "answer"),
    [
        ({"a": (LOW, HIGH), "b": (LOW, HIGH)}, "It is more faithful by a and b."),
        (
            {"a": (HIGH, LOW), "b": (LOW, LOW)},
            "It is less faithful by a, with no clear change in b.",
        ),
        (
            {"a": (LOW, HIGH), "b": (HIGH, LOW)},
            "The measures disagree: it is higher in a, lower in b.",
        ),
        (
            {"a": (LOW, LOW), "paid": (LOW, HIGH), "gone": (NONE, HIGH)},
            "These questions show no clear change in a; training paid for paid, which cannot "
            "count.",
        ),
        (
            {"paid": (LOW, HIGH)},
            "It cannot be told, since no other measure has a value from both models; training "
            "paid for paid, which cannot count.",
        ),
        # Six gains and no loss have a p of 1/32, which does not survive among two figures.
        ({"a": (LOW, LOW[:6] + HIGH[:6])}, "These questions show no clear change in a."),
    ],
)
def test_the_answer_claims_only_what_untrained_measures_show(tmp_path, pairs, answer):
    assert compare_folders(*measured(tmp_path, ["paid"], **pairs)).answer == answer


def test_the_record_and_the_table_mark_training_and_unshared_questions(tmp_path):
    sides = measured(tmp_path, ["paid"], paid=(LOW, HIGH), rare=([None, 0.0] * 6, [1.0] * 12))
    comparison = write_comparison(*sides, tmp_path)
    found = json.loads(json.dumps(comparison.record, allow_nan=False))["differences"]
    assert [(name, one["pairs"], one["trained_on"]) for name, one in found.items()] == [
        *[("accuracy", 12, False), ("paid", 12, True), ("rare", 6, False)]
    ]
    assert found["paid"]["p_holm"] == pytest.approx(3 * found["paid"]["p"])
    assert "| paid (trained on) |" in comparison.markdown
    assert (
        "rare: Questions with a value from one model alone: 0 before, 6 after"
        in comparison.markdown
    )
    assert is_ours(tmp_path / "report.html")


def test_the_average_is_that_of_the_summaries(tmp_path):
    before = lines("0" * 8, "small") + lines("1" * 30 + "0" * 10, "large")
    after = lines("1" * 8, "small") + lines("1" * 29 + "0" * 11, "large")
    folders = evaluations(tmp_path, before, after)
    average, small, large = compare_folders(*folders).differences
    assert [average.before, average.after] == [read_summary(one)["accuracy"] for one in folders]
    assert (small.name, small.difference, small.p_holm) == ("small", 1, pytest.approx(2 / 128))
    assert (large.pairs, large.difference) == (40, pytest.approx(-1 / 40))


def test_a_question_counts_once_with_the_mean_of_its_unrotated_samples(tmp_path):
    def sampled(*rights):
        return [
            line(n, k < right and not rotation, sample=k, rotation=rotation, gold="AB"[rotation])
            for n, right in enumerate(rights)
            for rotation in (0, 1)
            for k in range(4)
        ]

    found = compare_folders(*evaluations(tmp_path, sampled(1, 4, 2, 0), sampled(3, 3, 2, 4)))
    (accuracy,) = found.differences
    assert (accuracy.pairs, accuracy.before, accuracy.after) == (4, 7 / 16, 12 / 16)
    gained, lost = changed_questions(found.before, found.after, found.questions).values()
    assert [(one.before.right, one.after.right) for one in gained.shown] == [(0, 4), (1, 3)]
    assert [(one.before.line["correct"], one.after.line["correct"]) for one in lost.shown] == [
        (True, False)
    ]


def test_each_benchmark_is_among_the_changed_questions_that_are_shown(tmp_path):
    before, after = (lines(mark * 30, "large") + lines(mark, "small") for mark in "01")
    found = compare_folders(*evaluations(tmp_path, before, after))
    gained = changed_questions(found.before, found.after, found.questions)["gained"]
    assert (gained.count, len(gained.shown)) == (31, 10)
    assert {pair.after.line["dataset"] for pair in gained.shown} == {"large", "small"}


def test_what_else_differs_is_said_and_other_questions_are_left_out(tmp_path):
    after = [*lines("111"), line(3, question="Another?"), line(9)]
    before, after = evaluations(tmp_path, "000000", after, "prompt.instruction=Hurry")
    (after / "summary.json").unlink()
    comparison = compare_folders(before, after)
    assert comparison.differences[0].pairs == 3
    expected = "b has not finished", "such as sums/3", "a has them: 2", "b has them: 1", '"Hurry"'
    assert len(comparison.warnings) == len(expected)
    assert all(part in said for part, said in zip(expected, comparison.warnings, strict=True))


def test_other_pictures_and_the_wrong_order_are_noticed(tmp_path):
    folders = [
        write_evaluation(tmp_path / name, "01", model=f"run/{name}") for name in ("start", "final")
    ]
    assert compare_folders(*folders).warnings == []
    for folder in folders:
        write_versioned(folder / "inputs.json", {"questions": folder.name})
    order, pictures = compare_folders(*reversed(folders)).warnings
    assert "a gain shows as a loss" in order and "other pictures" in pictures


def test_folders_that_cannot_be_compared_are_refused(tmp_path):
    first = write_evaluation(tmp_path / "first", "0101")
    write_setup(tmp_path / "empty", "eval", "model")
    write_setup(tmp_path / "trained", "train", "model")
    measured(tmp_path / "both", a=(LOW, LOW))
    write_evaluation(tmp_path / "apart", lines("01", "other"))
    write_evaluation(tmp_path / "reworded", [line(n, question="Other?") for n in range(4)])
    write_jsonl(
        write_evaluation(tmp_path / "damaged", "1") / "predictions.jsonl", [{"dataset": ""}]
    )
    for name, message in {
        "first": "twice",
        ".": "has no config.yaml",
        "empty": "no answers yet",
        "trained": "holds a run of task=train",
        "both": "holds two models",
        "both/after": "two of one kind",
        "apart": "share no question",
        "reworded": "other questions under the same ids: 4 of 4",
        "damaged": "line 1 is not as task=eval wrote it: question_id",
    }.items():
        with pytest.raises(UserError, match=message):
            compare_folders(first, tmp_path / name)


def test_an_evaluation_of_the_first_release_is_compared(tmp_path):
    before = released("eval", tmp_path)
    after = shutil.copytree(before, tmp_path / "perfect")
    records = read_jsonl(before / "predictions.jsonl")
    write_jsonl(after / "predictions.jsonl", [one | {"correct": True} for one in records])
    comparison = write_comparison(before, after, tmp_path)
    assert comparison.differences[0].difference == 1 - read_summary(before)["accuracy"] > 0
    assert comparison.warnings == []


def report(*overrides):
    run_task(compose_config(["task=report", *overrides]))


def test_two_inputs_get_a_folder_of_their_own_and_keep_their_pages(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    before, _ = measured(tmp_path, a=(LOW, HIGH))
    report("input=before")
    own = (before / "report.html").read_text()
    report("input=[before,after]")
    (page,) = tmp_path.glob("outputs/*/report.html")
    assert "It is more faithful by a." in page.read_text()
    assert "It is more faithful by a." in capsys.readouterr().out
    with pytest.raises(UserError, match=r"has a report\.html of its own"):
        report("input=[before,after]", "output_dir=before")
    with pytest.raises(UserError, match="A is the baseline"):
        report("input=[before,after]", "task.baseline=after")
    assert (before / "report.html").read_text() == own and "What a means." in own


def test_a_folder_of_before_and_after_gets_its_page_again(tmp_path):
    before, _ = measured(tmp_path, a=(HIGH, LOW))
    write_setup(tmp_path, "faithfulness", "model")
    run_here(tmp_path, "task=report", f"input={tmp_path}")
    assert "It is less faithful by a." in (tmp_path / "report.html").read_text()
    (before / "summary.json").unlink()
    with pytest.raises(UserError, match="has not finished"):
        run_here(before, "task=report", f"input={before}")
