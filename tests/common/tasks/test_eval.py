import json
import shutil
from statistics import fmean

import pytest

from common.errors import UserError
from common.evaluation import accuracy
from tests.helpers import QUICK, read_jsonl, read_summary, run_here
from tests.processes import FORKED_RUN, run_to_end

EVAL = ("task=eval", "model=tiny", "dataset.limit=12")
SAMPLED = (*EVAL[:2], "dataset.limit=4", "task.samples=3")


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory, warm_tiny):
    return run_here(tmp_path_factory.mktemp("eval"), *EVAL, f"model.name={warm_tiny}")


@pytest.fixture(scope="module")
def sampled(tmp_path_factory, warm_tiny):
    return run_here(tmp_path_factory.mktemp("sampled"), *SAMPLED, f"model.name={warm_tiny}")


def predictions(run):
    return read_jsonl(run / "predictions.jsonl")


def test_the_summary_is_that_of_the_predictions(unbroken):
    lines, summary = predictions(unbroken), read_summary(unbroken)
    assert [line["question_id"] for line in lines] == [f"shapes/test/{n}" for n in range(12)]
    assert all(line["response"].endswith(f">{line['answer']}</answer>") for line in lines)
    assert all(line["correct"] == (line["answer"] == line["gold"]) for line in lines)
    low, high = summary["accuracy_interval"]
    assert low < summary["accuracy"] == fmean(line["correct"] for line in lines) < high
    assert f"{summary['accuracy']:.1%}" in (unbroken / "results.md").read_text()


def test_it_goes_on_from_a_line_that_was_cut_off(unbroken, warm_tiny, tmp_path, monkeypatch):
    run = shutil.copytree(unbroken, tmp_path / "run")
    (run / "summary.json").unlink()
    lines = (run / "predictions.jsonl").read_text().splitlines(keepends=True)
    (run / "predictions.jsonl").write_text("".join(lines[:7]) + lines[7][:30])
    asked, answer = [], accuracy.roll_out
    monkeypatch.setattr(
        accuracy, "roll_out", lambda s, q, *a, **k: asked.extend(q) or answer(s, q, *a, **k)
    )
    run_here(run, *EVAL, f"model.name={warm_tiny}")
    assert len(asked) == 5
    assert predictions(run) == predictions(unbroken)
    assert read_summary(run) == read_summary(unbroken)


def test_other_weights_under_the_same_name_are_refused(warm_tiny, tiny_folder, tmp_path):
    model = shutil.copytree(warm_tiny, tmp_path / "model")
    run_here(tmp_path / "run", *EVAL, f"model.name={model}")
    shutil.copy(tiny_folder / "model.safetensors", model)
    with pytest.raises(UserError, match="weights have changed"):
        run_here(tmp_path / "run", *EVAL, f"model.name={model}")


@pytest.mark.slow
@pytest.mark.parametrize("setting", ["parallel.workers=2", "engine=vllm"])
def test_workers_and_engines_answer_alike(unbroken, warm_tiny, tmp_path, request, setting):
    if "vllm" in setting:
        request.getfixturevalue("vllm_installed")
    run_to_end(tmp_path, *FORKED_RUN, *EVAL, f"model.name={warm_tiny}", setting, "output_dir=run")
    assert predictions(tmp_path / "run") == predictions(unbroken)


def test_rotation_adds_to_the_published_order(unbroken, warm_tiny, tmp_path):
    run = run_here(tmp_path, *EVAL, f"model.name={warm_tiny}", "task.rotate_options=true")
    assert predictions(run)[::4] == predictions(unbroken) and len(predictions(run)) == 48
    assert read_summary(run)["accuracy"] == read_summary(unbroken)["accuracy"]


def test_a_lora_checkpoint_answers_as_its_merged_model(warm_tiny, tmp_path):
    lora = f"model.name={warm_tiny}", "model.lora.rank=4", "train.lr=0.02", "reward=outcome"
    trained = run_here(tmp_path / "run", *QUICK, *lora)
    adapter, merged, base = (
        predictions(run_here(tmp_path / f"eval{n}", *EVAL, f"model.name={model}"))
        for n, model in enumerate(
            [trained / "checkpoints/step_000002", trained / "final", warm_tiny]
        )
    )
    assert adapter == merged != base


def test_responses_that_are_cut_off_are_counted_and_open_questions_asked(
    warm_tiny, tmp_path, capsys
):
    rows = [{"question": f"What is {n} + 1?", "answer": str(n + 1)} for n in range(3)]
    (tmp_path / "sums.json").write_text(json.dumps(rows))
    data = "dataset=file", f"dataset.path={tmp_path}/sums.json", "prompt=boxed"
    brief = f"model.name={warm_tiny}", "rollout.max_new_tokens=2"
    summary = read_summary(run_here(tmp_path / "run", *EVAL, *data, *brief))
    assert (summary["questions"], summary["cut_off"], summary["unreadable"]) == (3, 1, 1)
    assert "100% of the responses were cut off" in "".join(capsys.readouterr())


def test_a_greedy_evaluation_has_pass_at_one(unbroken):
    summary = read_summary(unbroken)
    assert summary["pass_at"] == {"1": summary["accuracy"]} and "by" not in summary


def test_samples_differ_and_give_pass_at_k(sampled):
    lines, summary = predictions(sampled), read_summary(sampled)
    assert [line["sample"] for line in lines] == [0, 1, 2] * 4
    assert len({(line["question_id"], line["response"]) for line in lines}) > 4
    assert summary["accuracy"] == pytest.approx(fmean(line["correct"] for line in lines))
    solved = {line["question_id"] for line in lines if line["correct"]}
    assert list(summary["pass_at"]) == list("123") and summary["pass_at"]["3"] == len(solved) / 4


def test_samples_follow_the_seed_and_not_the_batch_or_a_stop(sampled, warm_tiny, tmp_path):
    run = shutil.copytree(sampled, tmp_path / "run")
    lines = (run / "predictions.jsonl").read_text().splitlines(keepends=True)
    (run / "predictions.jsonl").write_text("".join(lines[:4]))
    run_here(run, *SAMPLED, f"model.name={warm_tiny}", "engine.batch_tokens=64")
    assert predictions(run) == predictions(sampled)
    other = run_here(tmp_path / "other", *SAMPLED, f"model.name={warm_tiny}", "seed=5")
    assert predictions(other) != predictions(sampled)


def test_columns_are_added_to_a_finished_evaluation_without_the_model(
    unbroken, warm_tiny, tmp_path, monkeypatch
):
    run = shutil.copytree(unbroken, tmp_path / "run")
    monkeypatch.setattr("common.assembly.study_runner.start_engine", None)
    with pytest.raises(UserError, match=r"task\.by has level, .* They have kind, scene\."):
        run_here(run, *EVAL, f"model.name={warm_tiny}", "task.by=[level]")
    assert (run / "config.yaml").read_text() == (unbroken / "config.yaml").read_text()
    summary = read_summary(run_here(run, *EVAL, f"model.name={warm_tiny}", "task.by=[kind]"))
    kinds = summary.pop("by")["kind"]
    assert summary == read_summary(unbroken)
    assert len(kinds) > 1 and sum(figures["questions"] for figures in kinds.values()) == 12
    assert all(f"| {kind} " in (run / "results.md").read_text() for kind in kinds)
