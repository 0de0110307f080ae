import json
import os
import signal
from itertools import groupby
from statistics import fmean

import pytest

from common.rewards.outcome import Format
from common.rewards.term import Judgement
from common.training.dynamic_sampling import fill_step
from tests.common.training import own_functions
from tests.common.training.test_resume import assert_same_run, steps_logged
from tests.helpers import QUICK, group_of, question, read_jsonl, run_here, untimed
from tests.processes import FORKED_RUN, run_to_end, started


def fill(batches, size):
    """A question varies if its name is a capital. Returns also what was asked, and what is left."""
    asked, remaining = [], iter(batches)

    def sample(questions, number):
        asked.append((number, "".join(one.id for one in questions)))
        return [
            (group_of(["ab", "c"], one), [Judgement(float(one.id.isupper())), Judgement(0.0)])
            for one in questions
        ]

    supply = ([question(name, ()) for name in batch] for batch in remaining)
    filled = fill_step(supply, size, "term", sample)
    return filled, "".join(group.question.id for group, _ in filled.kept), asked, list(remaining)


def test_rounds_end_when_the_step_is_full_and_no_question_is_kept_twice():
    filled, kept, asked, left = fill(["Abc", "AbD", "EFg", "HIJ"], 3)
    assert (kept, asked, left) == ("ADE", [(0, "Abc"), (1, "bD"), (2, "EFg")], ["HIJ"])
    assert (filled.rounds, filled.tokens, filled.is_empty) == (3, 8 * 3, False)
    assert filled.metrics == {
        "sampling/rounds": 3,
        "sampling/varied": 0.5,
        "sampling/filled": 1,
        "reward/term": 0.25,
    }


def test_a_step_that_cannot_be_filled_keeps_what_varied():
    filled, kept, *_ = fill(["Ab", "A", "cd"], 2)
    assert (kept, filled.is_empty, filled.metrics["sampling/filled"]) == ("A", False, 0.5)


def dapo(model, function):
    return f"""
        {" ".join(QUICK)} model.name={model} algorithm=dapo reward=outcome
        +reward.custom.some={own_functions.__file__}:{function}
        algorithm.dynamic_sampling.term=some algorithm.dynamic_sampling.max_rounds=3
    """.split()


def asked_in(run, step):
    lines = read_jsonl(run / "rollouts" / f"step_{step:06d}.jsonl")
    return [name for name, _ in groupby(line["question_id"] for line in lines)]


@pytest.mark.slow
def test_other_terms_judge_only_what_is_kept_and_no_question_comes_early(
    tmp_path, warm_tiny, monkeypatch
):
    judged, judge = [], Format.judge

    def noting(term, groups, context):
        judged.extend(group.question.id for group in groups)
        return judge(term, groups, context)

    monkeypatch.setattr(Format, "judge", noting)
    settings = *dapo(warm_tiny, "varies_at_times"), "train.eval_every=0"
    run = run_here(tmp_path / "run", *settings)
    assert judged == asked_in(run, 1) + asked_in(run, 2) and len(set(judged)) == len(judged) > 3
    assert all(any(own_functions.varies_at_times([name], [()])) for name in judged)
    lines = read_jsonl(run / "rollouts" / "step_000002.jsonl")
    assert all(line["images"] for line in lines)
    assert untimed(run)[1]["reward/total"] == pytest.approx(fmean(one["reward"] for one in lines))
    rounds = sum(line["sampling/rounds"] for line in untimed(run))
    state = json.loads((run / "checkpoints" / "step_000002" / "checkpoint.json").read_text())
    assert state["progress"]["extra_rounds"] == rounds - 2 > 0

    left_out, judged[:] = judged[-1], []
    run_here(tmp_path / "without", *settings, f"dataset.leave_out=['{left_out}']")
    assert judged and left_out not in judged


@pytest.mark.slow
def test_a_step_in_which_nothing_varies_is_logged_and_teaches_nothing(tmp_path, warm_tiny, capsys):
    varied = "+reward.custom.ids=tests.variety:reward_by_ids"
    run = run_here(tmp_path, *dapo(warm_tiny, "never_varies"), varied, "train.eval_every=0")
    for line in untimed(run):
        assert (line["sampling/rounds"], line["sampling/filled"], line["grad_norm"]) == (3, 0, 0)
    assert len(asked_in(run, 2)) == 3 and "too few groups that vary" in capsys.readouterr().out


@pytest.mark.slow
def test_a_dapo_run_that_is_killed_resumes_to_the_bit(tmp_path, warm_tiny):
    """Its rounds pass the ends of several epochs."""
    settings = "dataset.limit=10 train.steps=10 train.save_every=2 train.batch_size=8"
    command = *FORKED_RUN, *dapo(warm_tiny, "varies_at_times"), *settings.split()
    run_to_end(tmp_path, *command, "output_dir=whole")
    with started(tmp_path, *command, "output_dir=run") as job:
        job.wait_for(lambda: steps_logged(tmp_path / "run") >= 3)
        os.killpg(job.process.pid, signal.SIGKILL)
        job.wait(60)
    assert "Resuming from" in run_to_end(tmp_path, *command, "output_dir=run")
    assert sum(line["sampling/rounds"] for line in untimed(tmp_path / "run")[:2]) > 2
    assert_same_run(tmp_path / "run", tmp_path / "whole")
