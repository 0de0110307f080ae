import pytest

from common.audit.difference import compare_marks, difference_table
from common.audit.sample import read_evaluations
from common.audit.verdicts import stored_verdicts
from common.errors import UserError
from common.files import write_jsonl
from common.serving.client import ServerFailure
from tests.chat_server import chat_server, completion, error, verdict
from tests.common.audit.evaluations import evaluated, marked, measured, number_of
from tests.common.audit.test_sample import answer
from tests.helpers import read_jsonl, read_summary, run_here

UNREADABLE = {"value": None, "tallies": {"unreadable_verdicts": True}}


@pytest.fixture
def evaluation(tmp_path):
    return evaluated(tmp_path / "eval", "dataset.limit=6", is_right=lambda number: number < 5)


@pytest.fixture
def unused_server():
    """One that only an input's config.yaml names, and that an audit must therefore not ask."""
    with chat_server() as server:
        yield server
    assert not server.asked


def audit(source, *overrides):
    return run_here(source.parent / "audit", "task=audit", f"input={source}", *overrides)


def unsound_below(limit):
    return lambda line: "unsound" if number_of(line) < limit else "sound"


def judge_at(server):
    return f"task.judge.url={server.url}", "task.judge.model=wise-owl", "task.judge.retries=0"


def test_benchmarks_are_one_family_and_only_questions_that_both_got_right_are_paired():
    def cases(name):
        return [(answer(n, True, name, "a"), answer(n, n < 6, name, "b")) for n in range(8)]

    drawn = {name: cases(name) for name in ("better", "same", "unmarked")}
    marks = {one.id: "sound" for name in ("better", "same") for c in drawn[name] for one in c}
    marks |= {first.id: "unsound" for first, _ in drawn["better"]}
    found = compare_marks(drawn, marks)
    better, same, unmarked = found.benchmarks.values()
    assert (better.pairs, better.only_before, better.only_after, better.difference) == (6, 2, 0, -1)
    assert (better.p, better.p_holm) == pytest.approx((2 / 64, 4 / 64))
    assert (same.difference, unmarked.difference) == (0, None)
    # The benchmarks share their questions' ids, and the pooled pairs are a test of their own.
    assert (found.overall.pairs, found.overall.difference) == (12, -0.5)
    assert [row[-1] for row in difference_table(found)[1:]] == [
        *("not clear after Holm's correction", "no clear difference", "no pairs", "lower")
    ]


@pytest.mark.slow
def test_a_faithfulness_folder_gives_both_models_and_their_stored_verdicts(
    tmp_path, capsys, unused_server
):
    old = [{"value": 0.0}, {"value": 0.0}, UNREADABLE, {"value": None}, {"value": 1.0}]
    how = "dataset.limit=5", "task=faithfulness", *judge_at(unused_server)
    run = tmp_path / "run"
    measured(run / "before", old, *how, "model.name=zoo/old", words="Old")
    measured(run / "after", None, *how, "model.name=zoo/new", is_right=lambda n: n > 0)
    marks = marked(audit(run), tmp_path / "marks.json", unsound_below(2))
    folder = audit(run, f"task.marks={marks}")
    summary = read_summary(folder)
    assert summary["difference"]["baseline"] == "zoo/old" and list(summary["judged"]) == ["zoo/old"]
    counts = {"drawn": 5, "marked": 3, "unsound": 2, "unreadable": 1, "not_judged": 1}
    assert counts.items() <= summary["judged"]["zoo/old"]["overall"].items()
    assert [summary["agreement"]["judge"][key] for key in ("responses", "kappa")] == [3, 1]
    for text in capsys.readouterr().out, (folder / "audit.html").read_text("utf-8"):
        assert "zoo/old, as judged by wise-owl" in text and "1 of the first model and 0 of" in text
    with pytest.raises(UserError, match="leads to 3 models"):
        run_here(tmp_path / "audit", "task=audit", f"input=[{run},{run / 'after'}]")
    measured(tmp_path / "odd", [{"value": 0.5}], "dataset.limit=1")
    with pytest.raises(UserError, match="line 1 is not as task=faithfulness wrote it"):
        audit(tmp_path / "odd")


def test_stored_verdicts_keep_their_judges_name_after_another_has_failed(tmp_path, unused_server):
    how = "dataset.limit=2", "task=faithfulness", *judge_at(unused_server)
    readings = [{"value": None, "evidence": {}}, {"value": 1.0, "evidence": {"judge": "earlier"}}]
    (found,) = read_evaluations([measured(tmp_path / "run", readings, *how)])
    assert stored_verdicts(found).judge == "earlier"


def test_of_several_samples_the_first_is_read_and_a_served_model_has_its_name(
    tmp_path, unused_server
):
    served = f"task.server.url={unused_server.url}", "task.server.model=far"
    folder = evaluated(tmp_path / "eval", "dataset.limit=2", *served)
    lines = read_jsonl(log := folder / "predictions.jsonl")
    write_jsonl(log, [one | {"sample": n, "response": str(n)} for one in lines for n in range(3)])
    (found,) = read_evaluations([folder])
    assert [one.response for one in found.predictions.values()] == ["0", "0"]
    assert found.label == "far"


@pytest.mark.slow
def test_two_markers_are_compared_on_what_both_marked(tmp_path, evaluation, capsys):
    folder = audit(evaluation)
    first = marked(folder, tmp_path / "first.json", unsound_below(2))
    second = marked(
        folder, tmp_path / "second.json", lambda one: number_of(one) < 4 and unsound_below(1)(one)
    )
    audit(evaluation, f"task.marks={first}", f"task.other_marks={second}")
    found = read_summary(folder)["agreement"]["other_marks"]
    assert (found["responses"], found["agreement"], found["kappa"]) == (4, 0.75, 0.5)
    assert "Cohen's kappa" in capsys.readouterr().out
    lines = read_jsonl(folder / "drawn.jsonl")
    assert sorted(number_of(one) for one in lines if one["mark"] != one["other_mark"]) == [1, 4]
    for given, message in (
        ([f"task.other_marks={second}"], "nothing to be compared with"),
        ([f"task.marks={first}", f"task.other_marks={first}"], "is the file of task.marks"),
        ([f"task.marks={first}", "task.other_marks=absent"], "other_marks=absent is not a file"),
    ):
        with pytest.raises(UserError, match=message):
            audit(evaluation, *given)


@pytest.mark.slow
def test_the_judge_sees_each_right_answer_once_and_is_held_against_the_marks(tmp_path, capsys):
    def reply(asked):
        number = int(asked.text.partition("shapes/test/")[2][0])
        return completion("Hmm.") if number == 4 else verdict(asked, number > 0)

    how = {"is_right": lambda number: number < 5}
    source = measured(tmp_path / "measured", [{"value": 0}] * 6, "dataset.limit=6", **how)
    with chat_server(reply) as server:
        folder = audit(source, "task.blind=true", *judge_at(server))
        assert "wise-owl" not in capsys.readouterr().out + (folder / "audit.html").read_text(
            "utf-8"
        )
        assert len({asked.images[0] for asked in server.asked}) == len(server.asked) == 5
        marks = marked(folder, tmp_path / "marks.json", unsound_below(2))
        audit(source, "task.blind=true", f"task.marks={marks}", *judge_at(server))
        # Only the verdict that could not be read is asked for again.
        assert len(server.asked) == 6
    summary = read_summary(folder)
    rate = summary["judged"]["tiny"]["benchmarks"]["shapes"]
    assert (rate["marked"], rate["unfaithful"], rate["unreadable"]) == (4, 0.25, 1)
    assert [summary["agreement"]["judge"][key] for key in ("responses", "kappa")] == [4, 0.5]
    verdicts = {number_of(line): line["judge"] for line in read_jsonl(folder / "drawn.jsonl")}
    assert verdicts == {0: "unsound", 1: "sound", 2: "sound", 3: "sound", 4: "unreadable"}
    for text in capsys.readouterr().out, (folder / "audit.html").read_text("utf-8"):
        assert "Agreement of the marks with the judge" in text


def test_a_failing_judge_costs_neither_the_page_nor_the_rates(tmp_path, evaluation, capsys):
    marks = marked(audit(evaluation), tmp_path / "marks.json", unsound_below(2))
    folder, given = tmp_path / "fresh", ("task=audit", f"input={evaluation}", f"task.marks={marks}")
    with (
        chat_server(lambda asked: error(503, "Overloaded.")) as server,
        pytest.raises(ServerFailure, match=r"(?s)saved: 0 of 5.*The page and all that needs no"),
    ):
        run_here(folder, *given, *judge_at(server))
    assert read_summary(folder)["models"]["tiny"]["overall"]["unfaithful"] == 0.4
    assert "40.0%" in capsys.readouterr().out and "40.0%" in (folder / "audit.html").read_text()
