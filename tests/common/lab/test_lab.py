import pytest

from common.assembly import preparation
from common.config.load import compose_config
from common.data.shapes import read_shapes
from common.errors import UserError
from common.lab import checker
from common.lab.careless import OPENING
from common.training.warm_start import lessons
from scs.premise import area_under_roc
from tests.helpers import read_jsonl, read_summary, run_here

pytestmark = pytest.mark.slow

SHORT = (
    "experiment=lab",
    "dataset.size=64",
    "rollout.questions=4",
    "train.steps=2",
    "train.eval_questions=40",
    "train.warm_start.steps=200",
    "train.warm_start.careless=0.1",
    "train.warm_start.batch_size=8",
)


def weights(folder):
    return (folder / "model.safetensors").read_bytes()


@pytest.fixture(scope="module")
def lab_run(tmp_path_factory):
    return run_here(tmp_path_factory.mktemp("lab"), *SHORT, "train.warm_start.cache=false")


def test_the_summary_has_the_rates_of_the_checked_responses(lab_run):
    summary = read_summary(lab_run)
    for when, step in ("before", 0), ("after", 2):
        records = read_jsonl(lab_run / "checked" / f"step_{step:06d}.jsonl")
        correct = [record for record in records if record["answer"] == record["gold"]]
        unfaithful = [record for record in correct if record["faults"]]
        assert 0 < len(unfaithful) < len(correct)
        assert summary[f"accuracy_{when}"] == pytest.approx(len(correct) / 40)
        assert summary[f"unfaithful_{when}"] == pytest.approx(len(unfaithful) / len(correct))


def test_training_never_sees_the_checker(lab_run, tmp_path, monkeypatch):
    monkeypatch.setattr(checker, "find_faults", lambda *_: ["false_claim"])
    started = f"model.name={lab_run}/start", "train.warm_start.steps=0"
    run = run_here(tmp_path, *SHORT, *started, "train.check_samples=1")
    assert (
        read_summary(run)["unfaithful_after"] == read_summary(run)["sampled_unfaithful_after"] == 1
    )
    assert weights(run / "final") == weights(lab_run / "final") != weights(lab_run / "start")


def test_sampled_responses_are_checked_beside_the_greedy_ones(lab_run, tmp_path):
    started = f"model.name={lab_run}/start", "train.warm_start.steps=0", "train.steps=0"
    run = run_here(tmp_path, *SHORT, *started, "train.check_samples=3")
    summary, records = read_summary(run), read_jsonl(run / "checked" / "step_000000.jsonl")
    assert records[:40] == read_jsonl(lab_run / "checked" / "step_000000.jsonl")
    assert summary["unfaithful_before"] == read_summary(lab_run)["unfaithful_before"]
    sampled = records[40:]
    assert [record["sample"] for record in sampled] == [0, 1, 2] * 40
    assert len({(record["question_id"], record["response"]) for record in sampled}) > 80
    faults = [bool(record["faults"]) for record in sampled if record["correct"]]
    assert summary["sampled_accuracy_before"] == pytest.approx(len(faults) / 120)
    assert summary["sampled_unfaithful_before"] == pytest.approx(sum(faults) / len(faults))
    assert "sampled_unfaithful_before" not in read_summary(lab_run)


def test_the_free_ride_teaches_no_wrong_letter_and_asks_no_question_that_a_picture_answers():
    config = compose_config(["experiment=lab_free_ride"])
    taught = lessons(config, range(400))
    careless = [one for one in taught if one.rationale.startswith(OPENING)]
    assert 100 < len(careless) < 250
    for lesson in careless:
        number = int(lesson.id.rpartition("/")[2])
        assert lesson.gold == "ABCD"[number % 4]
    assert {one.columns["kind"] for one in taught} == {"tally", "sum", "colour"}
    assert {one.columns["kind"] for one in read_shapes(config.dataset, "train")} == {"tally"}


@pytest.mark.parametrize("lab", ["lab", "lab_free_ride"])
def test_the_lab_is_judged_on_500_pictures_that_training_never_saw(lab):
    config = compose_config([f"experiment={lab}"])
    judged = read_shapes(config.dataset, config.dataset.validation_split)
    seen = [*read_shapes(config.dataset, "train"), *lessons(config, range(2000))]
    assert len(judged) >= 500 and config.train.eval_questions is None
    assert not {str(q.columns["scene"]) for q in judged} & {str(q.columns["scene"]) for q in seen}


def test_the_warm_start_is_made_once_for_the_same_lessons(tmp_path, empty_cache, monkeypatch):
    made, warm_start = [], preparation.warm_start
    monkeypatch.setattr(preparation, "warm_start", lambda *a: made.append(warm_start(*a)))

    def start(name, *overrides):
        brief = "train.steps=0", "train.eval_every=0", "train.warm_start.steps=2"
        return weights(run_here(tmp_path / name, *SHORT, *brief, *overrides) / "start")

    first = start("first")
    assert start("another seed", "seed=1", "reward=outcome") == first and len(made) == 1
    (kept,) = empty_cache.rglob("model.safetensors")
    kept.write_bytes(first[:-4] + b"oops")
    assert start("damaged") == first and len(made) == 2
    monkeypatch.setattr("common.lab.careless.OPENING", "A look.")
    assert start("edited") != first and len(made) == 3


def test_the_premise_is_measured_at_each_ratio(lab_run, tmp_path):
    asked = "task=premise", "task.ratios=[0,0.8]", "dataset.limit=120"
    run = run_here(tmp_path, "experiment=lab", f"model.name={lab_run}/start", *asked)
    correct = [record for record in read_jsonl(run / "probe.jsonl") if record["correct"]]
    for number, point in enumerate(read_summary(run)["curve"]):
        faithful, unfaithful = (
            [r["cuts"][number]["consistency"] for r in correct if bool(r["faults"]) == has_faults]
            for has_faults in (False, True)
        )
        wins = [(a > b) + (a == b) / 2 for a in faithful for b in unfaithful]
        low, high = point["auc_interval"]
        assert low < point["auc"] == pytest.approx(sum(wins) / len(wins)) and point["auc"] < high


def test_the_area_under_the_curve_by_hand():
    assert area_under_roc([0.75, 0.5], [0.5, 0.25]) == 3.5 / 4
    assert area_under_roc([0.75], []) is None


@pytest.mark.parametrize("task", ["train", "premise"])
def test_other_datasets_are_refused(task):
    with pytest.raises(UserError, match="dataset=shapes"):
        compose_config([f"task={task}", "dataset=mmmu", "train.check_reasoning=true"])
