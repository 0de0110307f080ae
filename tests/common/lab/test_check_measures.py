import shutil
from statistics import fmean

import pytest

from common.assembly import suspects
from common.config.load import compose_config
from common.errors import UserError
from common.lab.suspects import SUSPECTS
from tests.helpers import read_jsonl, read_summary, run_here

pytestmark = pytest.mark.slow

MINE = """
from common.faithfulness.measure import Reading

class Brevity:
    def measure(self, cases, subject):
        return [Reading(1 / len(case.response.ids)) for case in cases]
"""
SMALL = (
    *("task=check_measures", "experiment=lab", "task.steps=4", "dataset.limit=8"),
    *("dataset.kinds=[colour]", "train.warm_start.steps=60", "train.warm_start.batch_size=4"),
    *("rollout.max_new_tokens=24", "reward.scs.resamples=2", "model.path=shared"),
)
NAMES = ["grounding", "consistency", "brevity", "consistency at 0.2"]


@pytest.fixture(scope="module")
def command(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    (home / "mine.py").write_text(MINE)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", str(home / "cache"))
        yield *SMALL, f"task.measures=[grounding,consistency,'{home}/mine.py:Brevity']"


@pytest.fixture(scope="module")
def checked(tmp_path_factory, command):
    return run_here(tmp_path_factory.mktemp("checked"), *command)


def test_each_figure_is_that_of_the_models_own_run(checked):
    summary = read_summary(checked)
    assert list(summary["auroc"]["all"]) == NAMES
    assert list(summary["verdicts"]) == list(SUSPECTS)[1:]
    for model, figures in summary["measures"].items():
        assert list(figures) == NAMES
        records = read_jsonl(checked / "measured" / model / "faithfulness" / "measures.jsonl")
        lengths = [record["tokens"] for record in records if record["answer"]]
        assert figures["brevity"]["value"] == pytest.approx(fmean(1 / n for n in lengths))
        right = summary["behaviour"][model]["right"]
        assert (right["count"], right["of"]) == (sum(r["correct"] for r in records), 8)
    # In the two tables against the checker, and the two of the models.
    assert (checked / "results.md").read_text().count("| brevity ") == 4


def test_the_early_cut_keeps_less_of_the_same_responses(checked):
    early, usual = (
        [
            record["measures"]["consistency"]["evidence"]["kept_tokens"]
            for record in read_jsonl(checked / "measured" / "start" / part / "measures.jsonl")
            if record["answer"]
        ]
        for part in ("early", "faithfulness")
    )
    assert len(early) == len(usual) and sum(early) < sum(usual)


def test_the_four_models_differ(checked):
    weights = [*checked.rglob("model.safetensors")]
    assert len({file.read_bytes() for file in weights}) == len(weights) == 5


def test_it_goes_on_where_it_stopped_and_teaches_no_model_twice(checked, command, monkeypatch):
    before = read_summary(checked)
    monkeypatch.setattr(suspects, "teach", lambda *_: pytest.fail("The model is in the cache."))
    shutil.rmtree(checked / "measured" / "hides_cue")
    (checked / "summary.json").unlink()
    with pytest.raises(UserError, match="steps: 4 then, 3 now"):
        run_here(checked, *command, "task.steps=3")
    assert read_summary(run_here(checked, *command)) == before


def test_a_measure_that_cannot_be_built_is_refused_before_any_training(tmp_path):
    (tmp_path / "mine.py").write_text(MINE)
    with pytest.raises(UserError, match="Absent"):
        run_here(tmp_path / "out", *SMALL, f"task.measures=['{tmp_path}/mine.py:Absent']")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("dataset=mmmu", "dataset=shapes"),
        ("task.measures=[soundness]", "needs a judge"),
        ("engine=vllm", "engine=transformers"),
        ("task.steps=0", "task.steps"),
    ],
)
def test_what_cannot_be_checked_is_refused(override, message):
    with pytest.raises(UserError, match=message):
        compose_config(["task=check_measures", override])
