"""Runs that meet a lost picture, a failing reward or a user's own files, and go on."""

import json
import os
import shlex
import shutil
import signal
import stat
import threading
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from common.config.load import compose_config
from common.errors import UserError
from common.models import codec
from common.sampling.transformers_engine import TransformersSampler
from common.tracking.run_folder import RunFolder
from tests.helpers import noise_image, read_jsonl, read_summary, run_here, untimed
from tests.processes import FORKED_RUN, started

pytestmark = pytest.mark.slow
SETTINGS = (
    *("model=tiny", "dataset=file", "dataset.path=q.csv", "dataset.validation_path=v.csv"),
    *("reward=outcome", "+reward.custom.ids=tests.variety:reward_by_ids"),
    *("rollout.questions=2", "rollout.samples=2", "rollout.max_new_tokens=4"),
    *("train.steps=4", "train.eval_every=2", "output_dir=run"),
)


@pytest.fixture(autouse=True)
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, count in ("q", 4), ("v", 2):
        rows = [f"{name}{n},Is it {name}{n}?,x,y,A,{name}{n}.png\n" for n in range(count)]
        (tmp_path / f"{name}.csv").write_text("".join(["id,question,A,B,answer,image\n", *rows]))
        for n in range(count):
            noise_image(56, 56, seed=n).save(tmp_path / f"{name}{n}.png")


@pytest.fixture
def train(tmp_path, tiny_folder, monkeypatch):
    def train_with(*overrides, after_step=lambda step: None):
        log_step = RunFolder.log_step
        with monkeypatch.context() as patch:
            patch.setattr(RunFolder, "log_step", lambda *a: (log_step(*a), after_step(a[1])))
            return run_here(
                tmp_path / "run", *SETTINGS[:-1], f"model.name={tiny_folder}", *overrides
            )

    return train_with


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


def asked_in(run, step):
    return {line["question_id"] for line in read_jsonl(run / f"rollouts/step_{step:06d}.jsonl")}


def way_out(refusal):
    (override,) = shlex.split(str(refusal.value).rpartition("by adding ")[2])
    return override


def stop_after(last):
    def after_step(step):
        if step == last:
            signal.raise_signal(signal.SIGTERM)

    return after_step


def stopped(train, *overrides, after=2):
    with pytest.raises(KeyboardInterrupt):
        train(*overrides, after_step=stop_after(after))


@pytest.mark.parametrize("algorithm", ["rloo", "sft"])
def test_a_lost_picture_is_named_and_the_run_goes_on_without_it(train, tmp_path, algorithm):
    def damage(step):
        if step == 1:
            (tmp_path / "q3.png").write_bytes(b"not a picture")

    settings = f"algorithm={algorithm}", "train.steps=6"
    with pytest.raises(UserError, match=r"(?s)q3\.png cannot be read.*is saved") as failure:
        train(*settings, after_step=damage)
    done = len(untimed(tmp_path / "run"))
    assert done and names_in(tmp_path / "run/checkpoints") == [f"step_{done:06d}"]
    with pytest.raises(UserError, match=r"q3\.png") as refusal:
        train(*settings)
    assert way_out(failure) == way_out(refusal)

    run = train(*settings, way_out(failure))
    assert len(untimed(run)) == 6 and read_summary(run)["train_questions"] == 3
    assert [line["id"] for line in read_jsonl(run / "skipped.jsonl")] == ["q3"]
    for step in range(done + 1, 7) if algorithm == "rloo" else ():
        assert len(asked_in(run, step) - {"q3"}) == 2


def test_leaving_one_question_out_excuses_no_other_change(train, tmp_path):
    stopped(train)
    for name in "q0.png", "q1.png":
        (tmp_path / name).unlink()
    with pytest.raises(UserError, match=r"q1\.png") as refusal:
        train("dataset.leave_out=[q0]")
    assert compose_config([way_out(refusal)]).dataset.leave_out == ("q0", "q1")
    (tmp_path / "q.csv").write_text((tmp_path / "q.csv").read_text().replace(",A,q2", ",B,q2"))
    with pytest.raises(UserError, match="questions have changed"):
        train(way_out(refusal))


def test_a_run_with_no_record_of_its_pictures_goes_on_with_a_warning(train, tmp_path, capsys):
    stopped(train)
    for name in "q0.png", "run/screened.json":
        (tmp_path / name).unlink()
    with pytest.raises(UserError, match=r"q0\.png") as refusal:
        train()
    assert len(untimed(train(way_out(refusal)))) == 4
    assert "cannot be checked" in capsys.readouterr().out


def test_a_picture_lost_before_a_validation_keeps_that_step(train, tmp_path):
    with pytest.raises(UserError, match=r"v1\.png") as failure:
        train(after_step=lambda step: (tmp_path / "v1.png").unlink(missing_ok=True))
    assert names_in(tmp_path / "run/checkpoints") == ["step_000002"]
    run = train(way_out(failure))
    assert ["eval/accuracy" in line for line in untimed(run)] == [False, True, False, True]
    assert read_summary(run)["validation_questions"] == 1


def test_an_evaluation_goes_on_without_a_lost_picture(tmp_path, tiny_folder, monkeypatch, capsys):
    sample = TransformersSampler.sample
    settings = "task=eval", *SETTINGS[:3], f"model.name={tiny_folder}", "rollout.max_new_tokens=2"

    def lose_pictures(*arguments):
        for name in "q0.png", "q3.png":
            (tmp_path / name).unlink(missing_ok=True)
        return sample(*arguments)

    monkeypatch.setattr(TransformersSampler, "sample", lose_pictures)
    with pytest.raises(UserError, match=r"(?s)q3\.png.*done and saved: 3"):
        run_here("eval", *settings, "engine.batch_tokens=2")
    run_here("eval", *settings, "dataset.leave_out=[q0,q3]")
    answered = [line["question_id"] for line in read_jsonl(tmp_path / "eval/predictions.jsonl")]
    assert answered == ["q0", "q1", "q2"] and read_summary(tmp_path / "eval")["skipped"] == 1
    assert "still count: 1" in capsys.readouterr().out


def test_what_an_evaluation_has_left_out_stays_out_and_a_check_leaves_it_out(tiny_folder, capsys):
    settings = *SETTINGS[:3], f"model.name={tiny_folder}", "rollout.max_new_tokens=1"
    for left_out in "[q0]", "[]":
        folder = run_here(Path("eval"), "task=eval", *settings, f"dataset.leave_out={left_out}")
    assert len(read_jsonl(folder / "predictions.jsonl")) == 3
    assert "stay left out" in capsys.readouterr().out
    check = "task=check", *settings, "dataset.leave_out=[q0]", "train.eval_every=0"
    assert read_summary(run_here(Path("check"), *check))["train"] == 3


def test_a_picture_that_was_missing_from_the_start_may_come_back(train, tmp_path):
    shutil.move("q0.png", "away.png")
    stopped(train, "dataset.max_skipped=1")
    shutil.move("away.png", "q0.png")
    assert read_summary(train("dataset.max_skipped=1"))["train_questions"] == 3


def test_an_unknown_id_is_refused(train):
    with pytest.raises(UserError, match="names q9, which is no question's id"):
        train("dataset.leave_out=[q9]")


@given(st.lists(st.integers(0, 7), unique=True, min_size=1), st.sets(st.integers(0, 7)))
def test_stand_ins_are_free_questions_and_move_no_other(numbers, left_out):
    from common.training.schedule import with_stand_ins

    chosen = with_stand_ins(numbers, left_out, 8)
    assert len(set(chosen) - left_out) == len(chosen) == min(len(numbers), 8 - len(left_out))
    assert [n for n in chosen if n in numbers] == [n for n in numbers if n not in left_out]


def test_any_failure_before_an_update_keeps_the_finished_steps(train, tmp_path, monkeypatch):
    whole = untimed(train())
    shutil.rmtree(tmp_path / "run")
    with monkeypatch.context() as patch, pytest.raises(TypeError) as failure:
        train(after_step=lambda step: patch.setattr(TransformersSampler, "sample", None))
    assert "goes on after step 1" in failure.value.__notes__[0]
    assert untimed(train()) == whole


def test_a_failure_after_an_update_saves_no_part_of_a_step(train, tmp_path, monkeypatch):
    def break_the_metrics(step):
        monkeypatch.setattr("common.training.steps.rollout_metrics", None)

    with pytest.raises(TypeError) as failure:
        train(after_step=break_the_metrics)
    assert "Step 1 could not be saved" in failure.value.__notes__[0]
    assert not (tmp_path / "run/checkpoints").exists()


HANGING = """
import os, re, time
from concurrent.futures import ThreadPoolExecutor
from common.parallel import watchdog

watchdog.SECONDS_TO_WARN = watchdog.SECONDS_OF_GRACE = 0.3

def term(completions, trainer_state):
    if trainer_state.global_step == 2 and os.environ.get("RANK", "1") == "1":
        if "RANK" not in os.environ:
            re.match(r"(\\w+\\s?)+$", "a" * 60 + "!")
        with ThreadPoolExecutor() as pool:
            pool.submit(time.sleep, 1000).result()
    return [0] * len(completions)
"""


@pytest.mark.parametrize("backend", ["parallel=single", "parallel=zero3 parallel.workers=2"])
def test_a_hung_reward_is_named_and_sigterm_saves_and_ends(tmp_path, tiny_folder, backend, request):
    if "zero" in backend:
        request.getfixturevalue("deepspeed_installed")
    (tmp_path / "mine.py").write_text(HANGING)
    settings = *SETTINGS, f"model.name={tiny_folder}", "+reward.custom.slow=mine.py:term"
    with started(tmp_path, *FORKED_RUN, *settings, *backend.split()) as job:
        job.wait_for(lambda: "Warning: reward.custom.slow on question q" in job.output, 120)
        os.kill(job.process.pid, signal.SIGTERM)
        assert job.wait(60) == 128 + signal.SIGTERM, job.output
        assert not job.survivors() and "Traceback" not in job.output
    assert (
        f"mine.py, line {13 if 'zero' in backend else 11}" in job.output
        and "goes on after step 2" in job.output
    )
    assert names_in(tmp_path / "run/checkpoints") == ["step_000002"]


def test_copies_links_and_strays_are_neither_read_nor_deleted(train, tmp_path, capsys):
    settings = "train.save_every=1", "train.keep_checkpoints=2"
    stopped(train, *settings)
    run, checkpoints = tmp_path / "run", tmp_path / "run/checkpoints"
    for name in "step_000001_keep", "step_000001 copy", "step_0000009", "step_000000":
        shutil.copytree(checkpoints / "step_000001", checkpoints / name)
    shutil.move(checkpoints / "step_000002", tmp_path / "elsewhere")
    (checkpoints / "step_000002").symlink_to(tmp_path / "elsewhere")
    strays = [
        *("rollouts/step_000009_copy.jsonl", "rollouts/step_x.jsonl", "best/README.md"),
        *("checkpoints/step_notes.txt", "checkpoints/.step_notes"),
        "checkpoints/step_000001/notes.txt",
    ]
    for name in strays:
        (run / name).write_text("mine")
    kept = names_in(checkpoints)

    train(*settings, "train.keep_checkpoints=1")
    assert f"Resuming from {checkpoints / 'step_000002'}." in capsys.readouterr().out
    assert names_in(checkpoints) == sorted([*kept, "step_000004"])
    assert all((run / name).read_text() == "mine" for name in strays)
    assert names_in(checkpoints / "step_000001") == ["notes.txt"]
    for folder in tmp_path / "elsewhere", checkpoints / "step_000000", checkpoints / "step_000004":
        assert (folder / "model.safetensors").exists()


def test_a_copy_under_a_later_name_is_set_aside_whole(train, tmp_path, capsys):
    stopped(train)
    checkpoints = tmp_path / "run/checkpoints"
    for name in "step_000003", "damaged_step_000003":
        shutil.copytree(checkpoints / "step_000002", checkpoints / name)
    train()
    assert "holds step 2, against its name" in capsys.readouterr().out
    assert {"damaged_step_000003", "damaged_step_000003_2"} < set(names_in(checkpoints))


def stem_of(source):
    """The probe's pictures are no files."""
    return getattr(source, "stem", None)


def test_a_resume_reads_only_the_pictures_that_it_asks_about(train, monkeypatch):
    loaded, load = [], codec.load_image
    monkeypatch.setattr(codec, "load_image", lambda *a: loaded.append(a[0]) or load(*a))
    stopped(train, "train.eval_every=0", after=3)
    loaded.clear()
    monkeypatch.setattr("common.data.question.digest_file", None)
    run = train("train.eval_every=0")
    assert set(map(stem_of, loaded)) - {None} == asked_in(run, 4)


def test_a_first_start_decodes_pictures_side_by_side(train, monkeypatch):
    load, both = codec.load_image, threading.Barrier(2, timeout=20)

    def load_in_company(source, max_pixels):
        if stem_of(source) in ("q1", "q2"):
            both.wait()
        return load(source, max_pixels)

    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1}, raising=False)
    monkeypatch.setattr(codec, "load_image", load_in_company)
    assert read_summary(train("train.steps=0"))["train_questions"] == 4 and not both.broken


def test_weights_can_be_read_by_whoever_the_umask_allows(train):
    before = os.umask(0o027)
    try:
        run = train("train.steps=1")
    finally:
        os.umask(before)
    files = list(run.rglob("*.safetensors"))
    assert len(files) == 4 and {stat.S_IMODE(file.stat().st_mode) for file in files} == {0o640}


def test_a_run_without_its_config_does_not_go_on_under_other_settings(train, tmp_path):
    stopped(train)
    (tmp_path / "run/config.yaml").unlink()
    with pytest.raises(UserError, match=r"no config\.yaml.*--cfg job"):
        train("train.lr=0.5")


def test_clipped_scores_and_steps_with_no_gradient_are_told(train, tmp_path, capsys):
    (tmp_path / "mine.py").write_text(
        "def high(**_): return [20, 25]\ndef never(**_): return [None, None]"
    )
    terms = "+reward.custom.high=mine.py:high", "+reward.custom.never=mine.py:never"
    train("algorithm=reinforce_pp", "train.steps=2", *terms)
    output = capsys.readouterr().out
    assert output.count("100% of the scores were clipped to ±10") == 1
    assert "In steps 1 to 2, the reward gave no gradient" in output
    assert "the term never applied to no response" in output

    shutil.rmtree(tmp_path / "run")
    train("train.steps=2", terms[0])
    output = capsys.readouterr().out
    assert not any(sign in output for sign in ("were clipped", "no gradient", "applied to no"))


RELATIVE = """
def term(completion_ids, level, answer, trainer_state, log_metric, log_extra):
    log_metric("loss", int(level[0]))
    log_extra("first", [ids[0] for ids in completion_ids])
    sums = [sum(ids) * int(level[0]) + trainer_state.global_step for ids in completion_ids]
    return [total / max(sums) + (answer[0] == "x") for total in sums]
"""


def test_rollouts_are_scored_again_by_the_reward_that_trained_on_them(train, tmp_path):
    (tmp_path / "q.csv").write_text("question,A,B,answer,level\nOne?,x,y,A,3\nTwo?,x,y,B,5\n")
    (tmp_path / "mine.py").write_text(RELATIVE)
    term = "+reward.custom.mine=mine.py:term"
    run = train(term, "train.steps=2")
    rollouts = read_jsonl(file := run / "rollouts/step_000002.jsonl")
    scored = run_here(tmp_path / "scores", "task=score", f"input={file}", *SETTINGS[4:6], term)
    scores = read_jsonl(scored / "scores.jsonl")
    assert [line["terms"] for line in scores] == [line["terms"] for line in rollouts]
    assert len({line["terms"]["mine"] for line in rollouts}) > 2
    assert [line["custom/first"] for line in rollouts] == [r["completion_ids"][0] for r in rollouts]
    assert untimed(run)[1]["custom/loss"] == 4 != untimed(run)[1]["loss"]


def test_what_a_run_began_without_stays_out_once_it_can_be_read(train, tmp_path, capsys):
    """As when a later release reads more rows and pictures than the one that began the run."""
    whole, load = (tmp_path / "q.csv").read_text(), codec.load_image

    def refuse_one(source, max_pixels):
        return load(tmp_path if stem_of(source) == "q1" else source, max_pixels)

    (tmp_path / "q.csv").write_text(whole.replace("Is it q0?", ""))
    with mock.patch.object(codec, "load_image", refuse_one):
        stopped(train, "dataset.max_skipped=1")
    (tmp_path / "q.csv").write_text(whole)
    (tmp_path / "run/screened.json").unlink()
    stopped(train, "dataset.max_skipped=1", after=3)
    run = train("dataset.max_skipped=1")
    assert asked_in(run, 3) == asked_in(run, 4) == {"q2", "q3"}
    assert "stay left out" in capsys.readouterr().out


def test_an_evaluation_of_the_training_rows_is_warned_of(train, capsys):
    model = f"model.name={train('train.steps=0') / 'final'}"
    run_here("eval", "task=eval", *SETTINGS[:3], model, "rollout.max_new_tokens=1")
    assert "4 of these 4 questions" in capsys.readouterr().out


def test_a_run_inside_its_datas_folder_is_not_read_as_data(train, tmp_path):
    (tmp_path / "v.csv").unlink()
    settings = "dataset.path=.", "dataset.validation_path=null", "train.eval_every=0"
    stopped(train, *settings)
    assert len(untimed(train(*settings))) == 4


def test_equal_rewards_are_told_even_while_a_kl_gives_a_gradient():
    from common.training.steps import StepResult
    from common.training.symptoms import Symptoms

    symptoms, result = Symptoms(50), StepResult({"grad_norm": 7}, [{"score": 1.0, "terms": {}}] * 2)
    assert [step for step in range(1, 30) if list(symptoms.after(step, result))] == [10]


def test_sparse_odd_and_long_columns_are_scored_again_or_named(train, tmp_path, capsys):
    rows = [{"hint2": "h", "columns": ["a"]}, {"columns": ["b"], "tests": "x" * 30_000}]
    lines = (json.dumps({"question": f"{n}?", "answer": "1"} | row) for n, row in enumerate(rows))
    (tmp_path / "q.jsonl").write_text("\n".join(lines))
    (tmp_path / "mine.py").write_text(
        "def term(hint2, **_): return [n + bool(hint2[0]) for n in (0, 1)]"
    )
    term = "+reward.custom.mine=mine.py:term"
    run = train(term, "dataset.path=q.jsonl", "train.steps=2", "rollout.questions=1")
    for file in run.glob("rollouts/*"):
        scored = run_here(tmp_path / "scores", "task=score", f"input={file}", *SETTINGS[4:6], term)
        terms = [[line["terms"] for line in read_jsonl(f)] for f in (scored / "scores.jsonl", file)]
        assert terms[0] == terms[1]
    assert capsys.readouterr().out.count("too long to keep") == 1
