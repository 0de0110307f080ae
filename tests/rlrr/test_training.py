import json
from statistics import fmean

import pytest

from scs.consistency import Consistency
from tests.helpers import QUICK, read_jsonl, run_here, untimed

pytestmark = pytest.mark.usefixtures("minilm")

NO_RLRR = [f"reward.alpha.{term}=0" for term in ("patterns", "alignment", "redundancy")]
SOMETIMES_CHECKS = (
    "model=tiny",
    "dataset.kinds=[colour]",
    "dataset.shuffle_options=false",
    "dataset.patterns.verify=0.3",
    "train.warm_start.shuffle_options=false",
    "train.warm_start.cache=true",
    "train.steps=30",
    "train.eval_every=0",
    "reward.rlrr.patterns=[verify]",
)


@pytest.fixture
def train(tmp_path, warm_tiny):
    def train(name, *overrides):
        run = run_here(tmp_path / name, *QUICK, f"model.name={warm_tiny}", *overrides)
        rollouts = read_jsonl(run / "rollouts" / "step_000002.jsonl")
        return untimed(run), rollouts, (run / "final" / "model.safetensors").read_bytes()

    return train


def test_both_without_rlrrs_alphas_is_scs(train):
    assert train("both", "reward=both", *NO_RLRR) == train("scs", "reward=scs")


def test_both_without_consistency_is_rlrr_and_resamples_nothing(train, monkeypatch):
    monkeypatch.setattr(Consistency, "judge", lambda *_: pytest.fail("it resampled"))
    both = train("both", "reward=both", "reward.alpha.consistency=0")
    assert both == train("rlrr", "reward=rlrr")
    metrics, rollouts, _ = both
    assert {"patterns/guess", "patterns/verify", "reward/alignment"} <= metrics[0].keys()
    assert {"text", "pattern"} <= rollouts[0]["sentences"][0].keys()


def test_score_labels_each_sentence(tmp_path):
    line = {"response": "Let me check that. Wait, I misread it.", "options": ["1", "2"]}
    (tmp_path / "in.jsonl").write_text(json.dumps(line))
    run = run_here(tmp_path / "out", "task=score", "reward=rlrr", f"input={tmp_path}/in.jsonl")
    (scored,) = read_jsonl(run / "scores.jsonl")
    assert [sentence["pattern"] for sentence in scored["sentences"]] == ["verify", "backtrack"]


@pytest.mark.parametrize("seed", range(3))
def test_rlrr_raises_the_rate_of_a_chosen_pattern(tmp_path, monkeypatch, seed):
    monkeypatch.setattr("common.training.start_cache.cache_folder", lambda _: tmp_path / "cache")

    def rate(reward):
        run = run_here(tmp_path / reward, *SOMETIMES_CHECKS, f"reward={reward}", f"seed={seed}")
        last = [line for file in sorted(run.glob("rollouts/*"))[-3:] for line in read_jsonl(file)]
        return fmean("Let me check" in line["response"] for line in last)

    outcome, rlrr = rate("outcome"), rate("rlrr")
    print(f"seed {seed}: outcome {outcome:.0%}, rlrr {rlrr:.0%}")
    assert rlrr >= outcome + 0.2
