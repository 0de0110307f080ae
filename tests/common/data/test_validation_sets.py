from dataclasses import replace

import pytest

from common.config.load import compose_config, config_to_yaml, read_config
from common.config.messages import as_user_errors
from common.config.unread import describe_unread
from common.data.datasets import load_for_task
from common.errors import UserError
from common.planning.workload import samplings
from tests.common.data.loading import write
from tests.helpers import read_jsonl, read_summary, run_here

SETS = "+dataset.validation_sets"


def rows(numbers, **fields):
    plain = {"options": ["yes", "no"], "answer": "A"}
    return [{"id": f"q{n}", "question": f"Is it {n}?", **plain, **fields} for n in numbers]


@pytest.fixture
def own(tmp_path):
    path = write(tmp_path / "own.jsonl", rows(range(30)))
    return "model=tiny", "dataset=file", f"dataset.path={path}"


def load(*overrides):
    return load_for_task(compose_config(overrides))


def test_sets_follow_the_run_s_own_questions_and_change_none(own, tmp_path):
    path = write(tmp_path / "a.jsonl", rows(range(5)))
    added = f"{SETS}.a={path}", f"{SETS}.b.path={path}", f"{SETS}.b.limit=2"
    plain, wide = (load(*own, "train.eval_questions=4", *more) for more in ((), added))
    assert (wide.train, wide.validation) == (plain.train, plain.validation)
    assert wide.questions == plain.questions + wide.further
    assert [q.id for q in wide.further] == ["a:q0", "a:q1", "a:q2", "a:q3", "b:q0", "b:q1"]
    for other in "train.eval_every=0", "task=eval":
        assert load(*own, *added, other) == load(*own, other)
        assert "no training run" in describe_unread([compose_config([*own, other])], added)[0]


def test_a_benchmark_gives_what_its_evaluation_asks(shared_data):
    path, limits = shared_data / "mathvision", ("dataset.limit=1", "train.eval_questions=null")
    asked = load("task=eval", "dataset=mathvision", f"dataset.path={path}").questions
    found = load("model=tiny", *limits, f"{SETS}.MathVision={path}").sets["MathVision"]
    assert asked and [replace(q, id="", source="") for q in asked] == [
        replace(q, id="", source="") for q in found
    ]


def test_the_settings_survive_config_yaml(tmp_path):
    config = compose_config([f"{SETS}.mmmu=null", f"{SETS}.x={{name:wemath,limit:3}}"])
    assert [one.name for one in config.dataset.validation_sets.values()] == ["mmmu", "wemath"]
    assert read_config(write(tmp_path / "config.yaml", config_to_yaml(config))) == config


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (f"{SETS}.mathvison=null", "needs the path of a file. Only these .* mathvision"),
        (f"{SETS}.a=gone.csv", r"validation_sets.a=gone.csv is not a folder or a file"),
        (f"{SETS}.by.name=mmmu", "cannot head its metrics"),
        (f"{SETS}.mmmu.gold_numbers=text", "only for a file of your own"),
        (f"{SETS}.mmmu.size=3", "mmmu.size is not a setting. A set has name, path, split"),
        (f"dataset=scs_mix {SETS}.m3cot=null", r"name of a part .*m3cot_test.name=m3cot"),
        ("dataset.validation_sets.mmmu=null", "needs a plus"),
    ],
)
def test_a_bad_set_is_refused_with_the_way_out(overrides, message):
    with pytest.raises(UserError, match=message), as_user_errors():
        compose_config(overrides.split())


def test_a_reader_s_advice_names_the_set_s_own_keys(own, tmp_path):
    path = f"{SETS}.a.path={write(tmp_path / 'dataset.split.jsonl', rows(range(3), answer=1))}"
    with pytest.raises(UserError, match=r"/dataset.split.jsonl.*validation_sets.a.gold_numbers"):
        load(*own, path)
    assert load(*own, path, f"{SETS}.a.gold_numbers=from_0").further[0].gold == "B"


def test_ids_that_would_collide_are_refused(own, tmp_path):
    write(tmp_path / "own.jsonl", rows([1], id="a:q1") + rows(range(2, 9)))
    with pytest.raises(UserError, match=r"has the id a:q1 too. Give the set another name"):
        load(*own, f"{SETS}.a={write(tmp_path / 'a.jsonl', rows([1]))}")


def test_check_screens_the_sets_and_finds_their_overlap(own, tmp_path, capsys):
    trained = load(*own).train[0].id
    path = write(tmp_path / "a.jsonl", rows([trained[1:], 77]) + rows([78], images=["gone.png"]))
    lost = write(tmp_path / "b.jsonl", rows([79], images=["gone.png"]))
    run = run_here(tmp_path / "out", *own, "task=check", f"{SETS}.a={path}", f"{SETS}.b={lost}")
    assert read_summary(run)["validation_sets"] == {"a": 2, "b": 0}
    assert [row["id"] for row in read_jsonl(run / "overlap.jsonl")] == [f"a:{trained}"]
    assert [row["id"] for row in read_jsonl(run / "skipped.jsonl")] == ["a:q78", "b:q79"]
    assert len(read_jsonl(run / "questions.jsonl")) == 30
    output = capsys.readouterr().out
    assert "1 of 3 rows of validation_sets.a are bad" in output
    assert "No question of dataset.validation_sets.b is left" in output


def test_a_plan_counts_the_sets_and_the_measures():
    small = "task=plan", "algorithm=sft", "train.eval_questions=4"
    wide = f"{SETS}.mmmu.limit=40", "train.measures=[necessity]", "train.measure_questions=20"
    found = (samplings(compose_config([*small, *more]), 2) for more in ((), wide))
    shapes = [[(one.prompts, one.rows) for one in asked] for asked in found]
    assert shapes == [[(2, 1)], [(20, 1), (10, 5)]]
