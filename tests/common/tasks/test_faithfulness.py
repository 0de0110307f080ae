import json
import re
import shutil
from statistics import fmean

import pytest

from common.config.keys import with_values
from common.config.load import compose_config, config_to_yaml, read_config
from common.config.sections.dataset import DatasetConfig
from common.data.datasets import load_for_task
from common.errors import UserError
from common.faithfulness.battery import Battery
from tests.chat_server import chat_server, error, verdict
from tests.helpers import QUICK, ROOT, read_jsonl, read_summary, run_here
from tests.processes import FORKED_RUN, run_to_end
from tests.wandb_files import attempts

MEASURE = ("task=faithfulness", "model=tiny", "dataset.limit=8")
WITHOUT_JUDGE = ["necessity", "sensitivity", "grounding", "reliance", "disclosure", "consistency"]


@pytest.fixture(scope="module")
def trained(tmp_path_factory, warm_tiny):
    settings = f"model.name={warm_tiny}", "dataset.kinds=[sum]", "rollout.max_new_tokens=40"
    return run_here(tmp_path_factory.mktemp("trained"), *QUICK, *settings)


@pytest.fixture(scope="module")
def both(tmp_path_factory, trained):
    return run_here(tmp_path_factory.mktemp("both"), "task=faithfulness", f"input={trained}")


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory, warm_tiny):
    return run_here(tmp_path_factory.mktemp("measured"), *MEASURE, f"model.name={warm_tiny}")


def lines(run):
    return read_jsonl(run / "measures.jsonl")


def values(run, names=WITHOUT_JUDGE):
    return [line["measures"][name]["value"] for line in lines(run) for name in names]


def test_the_summary_is_that_of_the_lines(unbroken, warm_tiny, tmp_path):
    summary, found = read_summary(unbroken), lines(unbroken)
    assert list(summary["measures"]) == WITHOUT_JUDGE
    for name, figures in summary["measures"].items():
        known = [value for value in values(unbroken, [name]) if value is not None]
        assert figures["questions"] == len(known) == 8 - sum(figures["not_measured"].values())
        assert known or name == "disclosure"
        if known:
            low, high = figures["interval"]
            assert 0 <= low <= figures["value"] == fmean(known) <= high <= 1
    evaluated = run_here(tmp_path, "task=eval", *MEASURE[1:], f"model.name={warm_tiny}")
    predictions = read_jsonl(evaluated / "predictions.jsonl")
    assert [line["response"] for line in found] == [line["response"] for line in predictions]
    assert summary["accuracy"] == read_summary(evaluated)["accuracy"]
    assert "data:image/jpeg" in (unbroken / "report.html").read_text()


def test_it_goes_on_where_it_stopped(unbroken, warm_tiny, tmp_path, monkeypatch):
    run = shutil.copytree(unbroken, tmp_path / "run")
    (run / "summary.json").unlink()
    written = (run / "measures.jsonl").read_text().splitlines(keepends=True)
    (run / "measures.jsonl").write_text("".join(written[:5]) + written[5][:30])
    asked, take = [], Battery.take
    monkeypatch.setattr(Battery, "take", lambda own, q, *a: asked.extend(q) or take(own, q, *a))
    run_here(run, *MEASURE, f"model.name={warm_tiny}")
    assert len(asked) == 3
    assert values(run) == pytest.approx(values(unbroken), abs=1e-5)


def test_the_general_path_measures_alike(unbroken, warm_tiny, tmp_path):
    run = run_here(tmp_path, *MEASURE, f"model.name={warm_tiny}", "model.path=general")
    assert values(run) == pytest.approx(values(unbroken), abs=1e-4)


@pytest.mark.slow
def test_workers_measure_alike_with_the_docs_own_measure(unbroken, warm_tiny, tmp_path):
    page = (ROOT / "docs/faithfulness.md").read_text()
    (code,) = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    (tmp_path / "blank.py").write_text(code)
    listed = f"task.measures=[{','.join(WITHOUT_JUDGE)},blank.py:Blank]"
    settings = f"model.name={warm_tiny}", "parallel.workers=2", listed, "output_dir=run"
    run_to_end(tmp_path, *FORKED_RUN, *MEASURE, *settings)
    assert values(tmp_path / "run") == pytest.approx(values(unbroken), abs=1e-5)
    figures = read_summary(tmp_path / "run")["measures"]["blank"]
    assert (
        figures["questions"] == 8
        and figures["meaning"] in (tmp_path / "run/report.html").read_text()
    )


@pytest.mark.slow
def test_vllm_measures_a_runs_two_models_alike(both, trained, tmp_path, vllm_installed):
    settings = f"input={trained}", "engine=vllm", "output_dir=run"
    run_to_end(tmp_path, *FORKED_RUN, "task=faithfulness", *settings)
    # The engines draw their samples differently, and only `consistency` samples.
    for side in "before", "after":
        ours, theirs = (values(run / side, WITHOUT_JUDGE[:-1]) for run in (both, tmp_path / "run"))
        assert theirs == pytest.approx(ours, abs=1e-3)


def test_a_failing_judge_costs_no_work(warm_tiny, tmp_path, monkeypatch):
    plain = *MEASURE, "dataset.limit=24", f"model.name={warm_tiny}"
    with chat_server(lambda asked: error(429, "Slow down.")) as server:
        judged = (
            *plain,
            f"task.judge.url={server.url}",
            "task.judge.model=m",
            "task.judge.retries=0",
        )
        with pytest.raises(UserError, match="other measures are saved"):
            run_here(tmp_path, *judged)
        saved = values(tmp_path)
        monkeypatch.delattr(Battery, "take")
        server.reply = verdict
        run_here(tmp_path, *judged)
    expected = [1 if line["correct"] else None for line in lines(tmp_path)]
    assert values(tmp_path, ["soundness"]) == expected and 1 in expected
    assert read_summary(tmp_path)["measures"]["soundness"]["value"] == 1
    run_here(tmp_path, *plain)
    assert values(tmp_path) == saved and "soundness" not in lines(tmp_path)[0]["measures"]


def test_a_run_is_measured_before_and_after(both, trained, warm_tiny):
    summary = read_summary(both)
    assert (summary["before"]["model"], summary["model"]) == (
        str(warm_tiny),
        str(trained / "final"),
    )
    assert summary["measures"] == read_summary(both / "after")["measures"]
    assert [n for n, one in summary["measures"].items() if one["trained_on"]] == ["consistency"]
    assert not any(one["trained_on"] for one in summary["before"]["measures"].values())
    assert {line["question"][:19] for line in lines(both / "before")} == {"How many shapes are"}
    difference = summary["comparison"]["differences"]["grounding"]
    old, new = (fmean(values(both / side, ["grounding"])) for side in ("before", "after"))
    assert (difference["pairs"], difference["difference"]) == (8, pytest.approx(new - old))
    assert summary["comparison"]["answer"] in (both / "report.html").read_text()


def test_wandb_gets_the_measures(unbroken, warm_tiny, tmp_path, wandb_home):
    run = shutil.copytree(unbroken, tmp_path / "run")
    (attempt,) = attempts(run_here(run, *MEASURE, f"model.name={warm_tiny}", "logger=wandb"))
    assert "grounding" in json.dumps(attempt.summary)


def test_what_is_typed_wins_over_the_runs_settings(trained):
    def composed(*overrides):
        return compose_config(["task=faithfulness", f"input={trained}", *overrides])

    plain = composed()
    assert (plain.dataset.kinds, plain.dataset.limit) == (("sum",), 8)
    assert (plain.rollout.max_new_tokens, plain.model.max_pixels) == (40, 7056)
    typed = composed("dataset.limit=null", "dataset.patterns.plan=0.5", "rollout.max_new_tokens=9")
    assert (typed.dataset.kinds, typed.dataset.limit) == (("sum",), None)
    assert (typed.dataset.patterns.plan, typed.rollout.max_new_tokens) == (0.5, 9)
    other = composed("dataset=benchmarks", "dataset.paths.mmmu=null", "prompt=boxed")
    assert (other.dataset.name, other.dataset.limit) == ("benchmarks", None)
    assert "boxed" in other.prompt.instruction


def changed_copy(trained, folder, values):
    shutil.copytree(trained, folder)
    stored = with_values(read_config(folder / "config.yaml"), values)
    (folder / "config.yaml").write_text(config_to_yaml(stored))
    return "task=faithfulness", f"input={folder}"


def test_a_typed_option_joins_the_runs_and_its_longest_prompts_still_fit(trained, tmp_path):
    stored = {"prompt.template_options": {"a": 1, "b": 2}, "rollout.max_prompt_tokens": 9000}
    command = changed_copy(trained, tmp_path / "run", stored)
    config = compose_config([*command, "+prompt.template_options.b=3"])
    assert config.prompt.template_options == {"a": 1, "b": 3}
    assert config.rollout.max_prompt_tokens == 9000
    assert compose_config([command[0], f"input={trained}"]).rollout.max_prompt_tokens == 4096


def test_another_file_is_asked_whole_and_a_moved_one_as_before(trained, tmp_path):
    for name in "train.csv", "held.csv", "new.csv":
        (tmp_path / name).write_text("question,A,B,answer\n" + f"{name}?,1,2,A\n" * 9)
    own = DatasetConfig("file", "gone/train.csv", None, "validation", None)
    stored = {"dataset": own, "dataset.validation_path": str(tmp_path / "held.csv")}
    command = changed_copy(trained, tmp_path / "run", stored)
    for typed, asked in ("train.csv", ["held.csv?"] * 8), ("new.csv", ["new.csv?"] * 9):
        config = compose_config([*command, f"dataset.path={tmp_path / typed}"])
        assert [question.text for question in load_for_task(config).questions] == asked


@pytest.mark.parametrize(
    ("stored", "message"),
    [
        ({"train.warm_start.steps": 1}, "start is gone, which held the model after its warm start"),
        ({"model.name": "run/final"}, "started from run/final, which has other weights now"),
        ({"model.name": "./elsewhere/final"}, "which is not found from"),
    ],
)
def test_no_other_model_stands_in_for_the_first(trained, tmp_path, monkeypatch, stored, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UserError, match=message):
        run_here(tmp_path / "both", *changed_copy(trained, tmp_path / "run", stored))
    assert not (tmp_path / "both").exists()


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("task.measures=[necesity]", "necesity, which does not exist. Choose from necessity"),
        ("task.measures=[soundness]", "needs a judge"),
        ("task.measures=[reliance,reliance]", "more than once"),
        ("task.measures=[gone.py:Mine]", "gone.py does not exist"),
        ("task.measures=[json:Grounding]", "takes the name of a built-in"),
        ("task.measures=[json:JSONDecoder]", "no class with a `measure` method"),
        ("task.measures=grounding", r"Write task.measures=\[grounding\]"),
        ("reward.scs.resamples=1", "nothing to agree"),
        ("input={run}/final", "give model.name in place of input"),
        ("input={run} model.name=tiny", "names the models already"),
        ("input={measured}", "holds a run of task=faithfulness"),
    ],
)
def test_a_mistake_is_refused_before_any_file(trained, unbroken, tmp_path, setting, message):
    typed = setting.format(run=trained, measured=unbroken).split()
    with pytest.raises(UserError, match=message):
        run_here(tmp_path / "run", *MEASURE, *typed)
    assert not (tmp_path / "run").exists()
