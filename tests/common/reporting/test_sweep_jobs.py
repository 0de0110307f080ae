import pytest

from common.config.load import compose_config, config_to_yaml
from common.errors import UserError
from common.formats import write_versioned
from common.reporting.sweep_jobs import read_sweep
from common.tracking.lineage import add_to_lineage
from tests.common.reporting.sweep_folders import table_of, write_sweep


def write_run(folder, *overrides, accuracy=0.5):
    folder.mkdir()
    config = compose_config([f"output_dir={folder}", *overrides])
    (folder / "config.yaml").write_text(config_to_yaml(config))
    if accuracy is not None:
        write_versioned(folder / "summary.json", {"accuracy_after": accuracy})


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"", "damaged summary.json"),
        (b'{"format_version": 1, "accuracy_af', "damaged summary.json"),
        (b"[1]", "damaged summary.json"),
        (b"\xff\x00\xfe", "damaged summary.json"),
        *[
            (b'{"format_version": 1, "accuracy_after": %s}' % value, "no value")
            for value in (b"null", b"NaN", b"Infinity", b"true", b'"0.5"', b"[1]", b"9" * 400)
        ],
    ],
    ids=lambda value: str(value)[-20:],
)
def test_a_summary_without_the_figure_costs_only_its_own_cell(tmp_path, content, reason):
    write_sweep(tmp_path, {"a": [0.1, 0.2, 0.3]})
    (tmp_path / "job1" / "summary.json").write_bytes(content)
    (row,) = table_of(tmp_path).rows
    assert (row.values, row.missing) == ({"0": 0.1, "2": 0.3}, {"1": reason})


@pytest.mark.parametrize("content", ["", "{", '{"format_version": 1, "jobs": [3]}'])
def test_a_damaged_listing_is_refused_with_a_way_out(tmp_path, content):
    (tmp_path / "sweep.json").write_text(content)
    with pytest.raises(UserError, match=r"sweep\.json is damaged.*delete the file"):
        read_sweep(tmp_path)


def test_a_newer_format_is_refused(tmp_path):
    with pytest.raises(UserError, match="Upgrade"):
        read_sweep(write_sweep(tmp_path, {"a": [0.1]}, format_version=99))


def test_a_listing_may_lack_the_seed_or_a_key(tmp_path):
    jobs = [{"folder": "job0", "overrides": {}}, {"folder": "job1", "overrides": {"k": "2"}}]
    table = table_of(write_sweep(tmp_path, {"a": [0.1, 0.2]}, jobs=jobs))
    assert [(row.setting, row.values) for row in table.rows] == [
        (("(default)",), {"": 0.1}),
        (("2",), {"": 0.2}),
    ]


def test_runs_without_a_listing_are_told_apart_by_what_was_typed(tmp_path):
    for n, (algorithm, resamples) in enumerate([("grpo", 16), ("grpo", 2), ("rloo", 2)]):
        for seed in (10, 2):
            typed = f"algorithm={algorithm}", f"reward.scs.resamples={resamples}", f"seed={seed}"
            write_run(tmp_path / f"{n}_{seed}", *typed, f"train.save_every={n + seed}", accuracy=n)
    sweep = read_sweep(tmp_path)
    assert (sweep.keys, sweep.seeds) == (("algorithm.name", "reward.scs.resamples"), ["2", "10"])
    assert [(row.setting, row.mean.mean, row.mean.count) for row in table_of(tmp_path).rows] == [
        (("grpo", "2"), 1, 2),
        (("grpo", "16"), 0, 2),
        (("rloo", "2"), 2, 2),
    ]
    (note,) = sweep.notes
    assert "algorithm.baseline" in note
    assert "reward.alpha.consistency" in note


def test_a_repeated_run_counts_once_and_an_unreadable_one_is_named(tmp_path):
    for name, accuracy in ("a", None), ("b", 0.2), ("c", 0.3), ("d", None), ("e", 0.4):
        write_run(tmp_path / name, accuracy=accuracy)
    (tmp_path / "e" / "config.yaml").write_text("seed: [")
    table = table_of(tmp_path)
    assert [row.values for row in table.rows] == [{"0": 0.2}]
    assert [note.partition(" is left out")[0] for note in table.sweep.notes] == ["e", "c", "d"]


@pytest.mark.parametrize(
    ("key", "steps", "is_noted"),
    [("reward", 40, True), ("reward", 20, False), ("train.steps", 40, False)],
)
def test_a_sweep_that_is_extended_in_part_says_so(tmp_path, key, steps, is_noted):
    write_sweep(tmp_path, {"a": [{"steps": 20}], "b": [{"steps": steps}]}, keys=(key,))
    assert read_sweep(tmp_path).notes == []
    add_to_lineage(tmp_path / "job1", extended=[{"at_step": 10}])
    note = "Jobs were extended, and these are compared after fewer than 40 steps: job0."
    assert read_sweep(tmp_path).notes == [note] * is_noted


@pytest.mark.parametrize(
    ("run", "step", "is_noted"), [("one", 20, True), ("one", 10, False), ("other", 20, False)]
)
def test_jobs_that_left_one_parent_at_different_steps_are_noted(tmp_path, run, step, is_noted):
    write_sweep(tmp_path, {"a": [{"steps": 40}], "b": [{"steps": 40}]})
    add_to_lineage(tmp_path / "job0", branched={"run": "one", "step": 10})
    add_to_lineage(tmp_path / "job1", branched={"run": run, "step": step})
    notes = read_sweep(tmp_path).notes
    assert ["from one after different steps: 10, 20." in note for note in notes] == [
        True
    ] * is_noted
