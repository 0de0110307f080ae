"""Measures, further sets and figures by a column, in real runs of `tiny`."""

import io
import os
import shutil
import signal
import threading
from collections import Counter
from contextlib import redirect_stdout
from statistics import fmean
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from common.config.load import compose_config
from common.data.datasets import load_dataset, load_for_task
from common.data.images import load_image
from common.data.question import Question
from common.errors import Stopped, UserError
from common.folders import by_step
from common.parallel import watchdog
from common.reporting import run_curves
from common.reporting.run_report import write_run_report
from common.reporting.validation_charts import validation_charts
from common.sampling.transformers_engine import TransformersSampler
from common.tracking.run_folder import RunFolder
from common.training.measuring import spread_over_sets
from tests.chat_server import chat_server, error, verdict
from tests.common.data.loading import settings, write
from tests.common.training import own_measures
from tests.helpers import QUICK, read_jsonl, read_summary, run_here, untimed
from tests.processes import FORKED_RUN, run_to_end

OWN = own_measures.__file__
NAMES = "necessity", "grounding", "consistency", "likelihood", "never"
MEASURES = f"train.measures=[necessity,grounding,consistency,{OWN}:Likelihood,{OWN}:Never]"


@pytest.fixture(scope="module")
def plain(warm_tiny):
    small = "rollout.questions=2", "train.eval_questions=4", "dataset.limit=6"
    return *QUICK, f"model.name={warm_tiny}", *small, "train.eval_every=1", "train.save_every=1"


@pytest.fixture(scope="module")
def mine(tmp_path_factory):
    """Each question comes with each gold answer, so one in four of any stated answer is right."""
    folder, rows = tmp_path_factory.mktemp("mine"), []
    asked = load_dataset(settings("shapes", split="test", limit=1), 0).questions[0]
    load_image(asked.images[0], 84 * 84).save(folder / "a.png")
    for gold in "ABCD":
        fields = {"question": asked.text, "options": asked.options, "answer": gold}
        rows.append(fields | {"images": ["a.png"], "kind": f"is {gold}"})
    return write(folder / "mine.jsonl", rows)


@pytest.fixture(scope="module")
def wide(plain, mine):
    added = f"+dataset.validation_sets.mine={mine}", "train.eval_by=[kind]"
    return *plain, *added, MEASURES, "train.measure_questions=6"


@pytest.fixture(scope="module")
def whole(tmp_path_factory, wide):
    folder = tmp_path_factory.mktemp("whole")
    with redirect_stdout(io.StringIO()) as console:
        run_here(folder / "run", *wide)
    (folder / "console.txt").write_text(console.getvalue())
    return folder / "run"


def weights(run, name="final"):
    return (run / name / "model.safetensors").read_bytes()


def measured(run):
    return {file.name: read_jsonl(file) for file in sorted(run.glob("measured/*"))}


@pytest.mark.slow
def test_what_is_learned_and_chosen_stays_as_it_was(whole, plain, warm_tiny, tmp_path):
    run = run_here(tmp_path, *plain)
    assert weights(run) == weights(whole) != weights(warm_tiny.parent)
    assert weights(run, "best") == weights(whole, "best")
    for ours, theirs in zip(untimed(run), untimed(whole), strict=True):
        assert ours.items() < theirs.items()
    assert (read_summary(run) | {"seconds": 0}).items() < (
        read_summary(whole) | {"seconds": 0}
    ).items()


@pytest.mark.slow
def test_each_figure_follows_from_the_records(whole):
    summary, lines = read_summary(whole), [RunFolder(whole).read_step_zero(), *untimed(whole)]
    for line, records in zip(lines, measured(whole).values(), strict=True):
        assert Counter(r["dataset"] for r in records) == {"shapes": 3, "validation_sets.mine": 3}
        for name in NAMES:
            key, readings = f"eval/faithfulness/{name}", [r["measures"][name] for r in records]
            values = [one["value"] for one in readings if one["value"] is not None]
            assert bool(values) == (name != "never") and line[f"{key}/questions"] == len(values)
            assert line.get(key) == (fmean(values) if values else None)
            assert (f"{key}/trained_on" in line) == (name == "consistency")
        answer = records[-1]["answer"]
        assert (line["eval/mine/accuracy"], line["eval/mine/questions"]) == (0.25, 4)
        by_kind = {gold: line[f"eval/mine/by/kind/is {gold}/accuracy"] for gold in "ABCD"}
        assert by_kind == {gold: gold == answer for gold in "ABCD"}
        assert records[0]["measures"]["necessity"]["evidence"]["cuts"]
    for name in NAMES:
        ends = [line.get(f"eval/faithfulness/{name}") for line in (lines[0], lines[-1])]
        assert [summary[f"{name}_before"], summary[f"{name}_after"]] == ends
    assert summary["likelihood_before"] != summary["likelihood_after"]
    assert summary["trained_measures"] == ["consistency"]
    assert summary["validation_sets"]["mine"]["accuracy_after"] == 0.25
    kinds = summary["validation_by"]["kind"].values()
    right = sum(kind["accuracy_after"] * kind["questions"] for kind in kinds)
    assert right / summary["validation_questions"] == pytest.approx(summary["accuracy_after"])


@pytest.mark.slow
def test_the_console_and_the_page_mark_what_is_trained_on(whole, tmp_path):
    console = (whole.parent / "console.txt").read_text()
    assert console.count("[trained on]") == console.count("never not measured") == 3
    assert "step 0, right by set: mine 25.0%" in console
    assert "The measure never: unknown before" in console
    assert console.count("The reward trains on it.") == 1
    with mock.patch.object(run_curves, "plot"), mock.patch.object(run_curves, "svg_uri"):
        page = write_run_report(whole, tmp_path).read_text()
    for title in "Accuracy: mine", "Accuracy by kind: mine", "Measure: consistency (trained on)":
        assert f"<h3>{title}</h3>" in page
    assert "<h3>Measure: necessity</h3>" in page and "<h3>Measure: never" not in page
    assert "none → none" in page


def crash_after(last):
    log_step = RunFolder.log_step

    def log_then_crash(folder, step, *rest):
        log_step(folder, step, *rest)
        if step == last:
            raise ConnectionAbortedError

    return mock.patch.object(RunFolder, "log_step", log_then_crash)


@pytest.mark.slow
def test_a_run_resumes_exactly_and_has_step_zero_before_it_ends(whole, wide, mine, tmp_path):
    run = tmp_path / "run"
    with crash_after(2), pytest.raises(ConnectionAbortedError):
        run_here(run, *wide)
    with mock.patch("common.reporting.run_report.draw_curves") as draw:
        write_run_report(run)
    drawn = run_curves.series(draw.call_args.args[0], "eval/faithfulness/likelihood")
    assert list(drawn) == [0, 1, 2]
    moved = shutil.copytree(mine.parent, tmp_path / "moved") / mine.name
    for change in "train.measure_questions=5", "train.measures=[necessity]":
        with pytest.raises(UserError, match="holds a run with other settings"):
            run_here(run, *wide, change)
    moved.write_text(mine.read_text().replace('"answer": "D"', '"answer": "A"'))
    with pytest.raises(UserError, match="questions have changed"):
        run_here(run, *wide, f"dataset.validation_sets.mine={moved}")
    shutil.copy(mine, moved)
    (run / "measured/step_000009.jsonl").write_text("{}\n")
    run_here(run, *wide, f"dataset.validation_sets.mine={moved}")
    assert (untimed(run), measured(run)) == (untimed(whole), measured(whole))
    assert read_summary(run) | {"seconds": 0} == read_summary(whole) | {"seconds": 0}


@pytest.mark.slow
def test_a_branch_takes_the_records_up_to_its_step_and_may_change_the_measures(
    whole, wide, tmp_path
):
    branch = *wide, f"train.branch_from={whole}/checkpoints/step_000001"
    with pytest.raises(UserError, match=r"same questions:\n  train.measure_questions: 6 then"):
        run_here(tmp_path, *branch, "train.measure_questions=5")
    with pytest.raises(UserError, match="bound to all of its run's questions"):
        run_here(tmp_path, *branch, "~dataset.validation_sets.mine")
    branch = *branch, "train.measures=[grounding,reliance]"
    run = run_here(tmp_path, *branch)
    (*ours, last), theirs = measured(run).values(), list(measured(whole).values())
    assert ours == theirs[:2] and list(last[0]["measures"]) == ["grounding", "reliance"]
    assert RunFolder(run).read_step_zero() == RunFolder(whole).read_step_zero()
    summary = read_summary(run_here(tmp_path, *branch, "train.steps=3"))
    assert list(measured(run).values())[:3] == [*ours, last] and len(measured(run)) == 4
    assert summary["grounding_before"] == read_summary(whole)["grounding_before"]
    assert summary["reliance_before"] is None and summary["reliance_after"] > 0


def test_a_run_that_failed_in_its_first_step_takes_other_settings(tmp_path):
    """Its measures of step 0 are no results, as they are in task=check_measures."""
    for task, log in ("train", "step_000000.jsonl"), ("check_measures", "start/summary.json"):
        folder = RunFolder(tmp_path / task)
        folder.path.mkdir()
        folder.write_setup(compose_config(["model=tiny", f"task={task}"]))
        write(folder.path / "measured" / log, [{}])
    RunFolder(tmp_path / "train").claim(compose_config(["model=tiny", "rollout.samples=2"]))
    with pytest.raises(UserError, match="holds a run with other settings"):
        folder.claim(compose_config(["model=tiny", "task=check_measures", "seed=1"]))


def test_two_workers_under_zero3_measure_as_one(whole, wide, tmp_path, deepspeed_installed):
    sharded = "parallel=zero3", "parallel.workers=2", "train.steps=1", "train.save_every=0"
    run_to_end(tmp_path, *FORKED_RUN, *wide, *sharded, "output_dir=run")
    run = tmp_path / "run"
    ours, theirs = (RunFolder(folder).read_step_zero() for folder in (run, whole))
    assert ours == pytest.approx(theirs, abs=1e-4)
    ours, theirs = ({k: v for k, v in untimed(f)[0].items() if "eval/" in k} for f in (run, whole))
    assert ours == pytest.approx(theirs, abs=1e-2)


def test_a_response_is_sampled_once_and_sft_trains_on_no_measure(plain, tmp_path):
    sample, asked = TransformersSampler.sample, []

    def counting(sampler, requests, decoding):
        asked.extend(requests := list(requests))
        return sample(sampler, requests, decoding)

    with mock.patch.object(TransformersSampler, "sample", counting):
        run_here(tmp_path, *plain, "algorithm=sft", "train.steps=0", "train.measures=[grounding]")
    summary = read_summary(tmp_path)
    assert len(asked) == summary["measured_questions"]["grounding"]["before"] == 4
    assert summary["trained_measures"] == []


@pytest.mark.parametrize(
    ("override", "message"),
    [
        (f"train.measures=[{OWN}:Idle]", "no class with a `measure` method"),
        (f"train.measures=[{OWN}:Accuracy]", "takes the name of a built-in figure"),
        ("train.eval_by=[kinds]", "train.eval_by has kinds, .* Did you mean kind?"),
        ("train.eval_by=[scene] train.eval_questions=150", "scene, which takes 150 values"),
    ],
)
def test_what_cannot_work_is_refused_before_a_model_loads(tmp_path, override, message):
    with (
        mock.patch("common.assembly.training.prepare", side_effect=AssertionError),
        pytest.raises(UserError, match=message),
    ):
        run_here(tmp_path, *QUICK, *override.split())


def judged_by(server, mine):
    judge = f"task.judge.url={server.url}", "task.judge.model=m", "task.judge.retries=0"
    added = f"+dataset.validation_sets.mine={mine}", "train.measures=[soundness,grounding]"
    return *judge, *added, "train.steps=1"


@pytest.mark.slow
def test_a_judge_that_fails_or_hangs_costs_only_its_own_figure(plain, mine, tmp_path, capsys):
    """It is down for step 0, and hangs in step 1 until after Ctrl-C."""
    first_to_hang, was_stopped = threading.Lock(), threading.Event()

    def reply(asked):
        if not (tmp_path / "step_zero.json").exists():
            return error(503, "Loading.")
        if not was_stopped.is_set():
            if first_to_hang.acquire(blocking=False):
                os.kill(os.getpid(), signal.SIGINT)
            was_stopped.wait(20)
        return verdict(asked)

    with chat_server(reply) as server:
        with (
            mock.patch.multiple(watchdog, SECONDS_OF_GRACE=0, _end_at_exit=mock.DEFAULT),
            pytest.raises(Stopped, match=r"The judge .* has not returned"),
        ):
            run_here(tmp_path, *plain, *judged_by(server, mine))
        was_stopped.set()
        assert list(by_step(tmp_path / "checkpoints")) == [1]
        summary = read_summary(run_here(tmp_path, *plain, *judged_by(server, mine)))
    assert untimed(tmp_path)[0]["eval/faithfulness/soundness"] == 1
    assert capsys.readouterr().out.count("no soundness, and the run goes on") == 1
    assert (summary["soundness_before"], summary["soundness_after"]) == (None, 1)
    assert summary["grounding_before"] is not None
    failed, mended = measured(tmp_path).values()
    assert failed[0]["measures"]["soundness"]["why_not"] == "The judge's server failed."
    assert summary["measured_questions"]["soundness"]["after"] == sum(r["correct"] for r in mended)


@pytest.mark.slow
def test_a_mix_has_figures_for_each_part(plain, shared_data, tmp_path):
    row = {"id": "1", "question": "Is it?", "choices": ["yes", "no"], "answer": "A"}
    for split in "train", "dev":
        write(tmp_path / "m3cot" / f"{split}.jsonl", [row])
    parts = f"dataset.paths.m3cot={tmp_path}/m3cot", "~dataset.paths.scienceqa"
    mix = "dataset=scs_mix", f"dataset.path={shared_data}", *parts, "dataset.require_images=false"
    further = [
        f"+dataset.validation_sets.geo.{setting}"
        for setting in ("name=geometry3k", f"path={shared_data}/geometry3k", "split=train")
    ]
    with redirect_stdout(io.StringIO()) as console:
        brief = "train.steps=0", "rollout.max_new_tokens=4"
        summary = read_summary(run_here(tmp_path / "run", *plain, *mix, *further, *brief))
    counts = {name: one["questions"] for name, one in summary["validation_sets"].items()}
    assert counts == {"m3cot": 1, "geometry3k": 2, "geo": 4}
    assert summary["validation_questions"] == 3
    assert "4 of the 4 questions of the validation set geo are also trained" in console.getvalue()


def test_sets_are_asked_where_the_run_has_no_validation_of_its_own(plain, mine, tmp_path):
    own = load_for_task(compose_config(plain)).validation
    without = f"dataset.leave_out=[{','.join(question.id for question in own)},mine:1]"
    added = f"+dataset.validation_sets.mine={mine}", "train.steps=0"
    summary = read_summary(run_here(tmp_path, *plain, *added, without))
    assert summary["accuracy_before"] is None and not (tmp_path / "best").exists()
    assert summary["validation_sets"]["mine"]["questions"] == 3
    assert summary["validation_sets"]["mine"]["accuracy_before"] is not None


@given(st.lists(st.integers(0, 12), min_size=1, max_size=4), st.none() | st.integers(1, 40))
def test_the_measured_questions_are_spread_evenly_in_any_order(sizes, count):
    questions = [
        Question(f"{source}/{n}", "", (), "1", source=str(source))
        for source, size in enumerate(sizes)
        for n in range(size)
    ]
    chosen = spread_over_sets(questions, count)
    assert len(chosen) == min(count or sum(sizes), sum(sizes))
    assert chosen == spread_over_sets(questions[::-1], count)[::-1]
    taken = Counter(int(question.source) for question in chosen)
    most = max(taken.values(), default=0)
    assert all(taken[source] >= min(size, most - 1) for source, size in enumerate(sizes))


def test_a_chart_by_a_column_keeps_the_values_with_the_most_questions():
    line = {"step": 1}
    for n in range(1, 10):
        line |= {f"eval/by/by/a/{n}/accuracy": 0.5, f"eval/by/by/a/{n}/questions": n}
    (chart,) = validation_charts([line])
    assert chart.title == "Accuracy by by" and "7 of 9" in chart.caption
    assert list(chart.lines.values()) == [f"a/{n} ({n})" for n in range(3, 10)]
