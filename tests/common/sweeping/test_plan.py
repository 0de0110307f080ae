"""Which jobs a command makes, and where. The command line is real; the jobs only leave files."""

import json
import shlex
import sys
from collections import Counter

import pytest

import run
from common.config.keys import differences
from common.config.sweep_files import register_sweeps
from common.errors import UserError
from common.tracking.run_folder import open_run_folder
from tests.helpers import ROOT

SETTINGS = {
    "algorithms": 18,
    "alpha": 9,
    "models": 6,
    "pattern_subsets": 4,
    "resamples": 4,
    "rewards": 4,
    "scs_components": 4,
    "truncation_ratio": 5,
}
STUDIES = {"lab_attack", "lab_study", "paper_study"}
PAPER = "experiment=paper dataset=shapes engine=transformers parallel=single"


@pytest.fixture
def sweep(tmp_path, monkeypatch):
    """Returns the configs of the jobs that a command starts."""

    def launch(context, master, planned, jobs):
        print("Launching")
        for job in jobs:
            sweep.started.append(job.config)
            with open_run_folder(job.config) as folder:
                folder.write_setup(job.config)
                folder.write_summary({})
            yield None

    def sweep(arguments):
        sweep.started = []
        monkeypatch.setattr(sys, "argv", ["run.py", *shlex.split(arguments)])
        monkeypatch.setattr(sys, "orig_argv", ["python", *sys.argv])
        run.main()
        return sweep.started

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("common.launch.launching.launch_jobs", launch)
    monkeypatch.setattr("common.sweeping.running._report", lambda sweep: None)
    monkeypatch.setattr("common.tracking.run_folder.describe_environment", dict)
    return sweep


def listing(folder):
    (file,) = folder.rglob("sweep.json")
    return json.loads(file.read_text())


def test_no_sweep_is_left_out_here():
    assert {file.stem for file in ROOT.glob("sweeps/*.yaml")} == {*SETTINGS, *STUDIES}


@pytest.mark.slow
@pytest.mark.parametrize("name", SETTINGS)
def test_every_sweep_has_distinct_settings_three_seeds_and_a_baseline(sweep, tmp_path, name):
    configs = sweep(f"sweep={name}")
    assert Counter(config.seed for config in configs) == dict.fromkeys(range(3), SETTINGS[name])
    first_seed = configs[: SETTINGS[name]]
    for number, config in enumerate(first_seed):
        for other in first_seed[:number]:
            assert differences(config, other).keys() - {"output_dir", "seed"}
    listed = listing(tmp_path)
    assert listed["name"] == name and listed["command"] == f"python run.py sweep={name}"
    assert any(listed["baseline"].items() <= job["overrides"].items() for job in listed["jobs"])
    folders = [f"outputs/multirun/sweep-{name}/{job['folder']}" for job in listed["jobs"]]
    assert folders == [config.output_dir for config in configs]


@pytest.mark.slow
@pytest.mark.parametrize("name", SETTINGS)
def test_every_sweep_composes_with_the_papers_experiment(sweep, name):
    configs = sweep(f"sweep={name} {PAPER} seed=0")
    assert len(configs) == SETTINGS[name]
    assert {(config.rollout.questions, config.train.epochs) for config in configs} == {(128, 1)}
    if name == "algorithms":
        tables = {c.algorithm.name: (c.rollout.samples, c.reward.scs.resamples) for c in configs}
        assert tables["grpo"] == (16, 8) and tables["reinforce_pp"] == (1, 8)
        assert tables["dapo"] == tables["gdpo"] == tables["rloo"]
    if name == "models":
        assert len({config.model.name for config in configs}) == 3


@pytest.mark.slow
def test_both_studies_compare_the_same_rewards_and_the_labs_has_two_warm_starts(sweep, tmp_path):
    def arms(configs):
        paid = ({**config.reward.weights, "length": None} for config in configs)
        return [(weights, config.reward.scs) for weights, config in zip(paid, configs, strict=True)]

    labs, paper = sweep("sweep=lab_study seed=1,2"), sweep("sweep=paper_study seed=1")
    assert arms(labs) == arms(paper) * 4 and len({str(arm) for arm in arms(paper)}) == 8
    attacks = sweep("sweep=lab_attack")
    assert arms(attacks) == arms(paper)
    assert {(c.seed, c.dataset.validation_split) for c in attacks} == {(100, "validation")}
    assert {(config.seed, config.train.warm_start.seed) for config in labs} == {(1, 1), (2, 0)}
    assert [config.reward.weights.get("length") for config in labs[:16]] == [0.2] * 8 + [None] * 8
    assert {(config.model.name, config.dataset.name, config.engine.name) for config in paper} == {
        ("Qwen/Qwen2.5-VL-3B-Instruct", "scs_mix", "vllm")
    }
    assert all("necessity" in config.train.measures for config in [*labs, *paper])


def test_a_plain_multirun_names_its_jobs_and_their_wandb_groups(sweep, tmp_path):
    configs = sweep("-m model=tiny reward=outcome,scs train.lr=1e-4,0.5 logger=wandb")
    assert [(config.train.lr, len(config.reward.weights)) for config in configs] == [
        *((1e-4, 2), (0.5, 2), (1e-4, 3), (0.5, 3))
    ]
    last = configs[-1]
    assert last.output_dir == f"outputs/multirun/{last.logger.group}/reward-scs_seed-0_train.lr-0.5"
    assert last.logger.group == "model-tiny_reward_train.lr"
    assert last.logger.job_type == "reward-scs_train.lr-0.5"
    listed = listing(tmp_path)
    assert listed["name"] is None and listed["baseline"] is None
    assert listed["jobs"][-1]["overrides"] == {"reward": "scs", "train.lr": "0.5", "seed": "0"}


@pytest.mark.slow
def test_more_seeds_and_values_join_the_jobs_that_have_run(sweep, tmp_path):
    assert len(sweep("sweep=rewards reward=scs seed=0")) == 1
    assert listing(tmp_path)["jobs"][0]["overrides"] == {"seed": "0"}
    free = "logger=wandb train.micro_batch_tokens=99"
    assert len(sweep(f"sweep=rewards reward=outcome,scs seed=0,0,1 {free}")) == 3
    assert len(sweep("seed=2 reward=outcome,scs sweep=rewards")) == 2
    assert not sweep("sweep=rewards reward=outcome,scs")
    assert len(listing(tmp_path)["jobs"]) == 6


def test_different_sweeps_never_share_a_folder(sweep, tmp_path):
    commands = "-m reward=scs,outcome", "-m reward=scs,outcome model=tiny", "-m algorithm=rloo,grpo"
    assert [len(sweep(command)) for command in commands] == [2, 2, 2]
    assert len(list(tmp_path.glob("outputs/multirun/*/sweep.json"))) == 3
    sweep(f"{commands[0]} hydra.sweep.dir=mine")
    for command in commands[1:]:
        with pytest.raises(SystemExit, match=r"mine holds another sweep:\n  python run.py -m rew"):
            sweep(f"{command} output_dir=mine")
        assert not sweep.started


def test_a_finished_job_with_other_settings_is_not_passed_off_as_done(sweep, monkeypatch):
    command = "-m seed=0,1 'train.lr=${oc.env:RATE}'"
    monkeypatch.setenv("RATE", "0.1")
    sweep(command)
    monkeypatch.setenv("RATE", "0.2")
    with pytest.raises(SystemExit, match=r"train.lr: 0.1 then, 0.2 now"):
        sweep(command)


def test_the_printed_command_survives_a_shell(sweep, tmp_path, capsys):
    arguments = ["-m", "seed=0,1", "prompt.instruction='Say $A; \"B\"'", "output_dir='my sweep'"]
    assert sweep(shlex.join(arguments))[0].prompt.instruction == 'Say $A; "B"'
    command = listing(tmp_path / "my sweep")["command"]
    assert shlex.split(command) == ["python", "run.py", *arguments]
    assert command in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("sweep=resamples seed=0,1 train.stpes=1", "Did you mean train.steps"),
        ("-m seed=0,1 train.stpes=1,2", "Did you mean train.steps"),
        ("-m seed=0,1 +train.stpes=1", "Did you mean train.steps"),
        ("-m reward=scs,outcom", "reward=outcom does not exist"),
        ("sweep=reward", "Choose from algorithms, alpha"),
        ("swep=rewards", "Did you mean sweep"),
        ("-m sweep=alpha,rewards", "cannot be swept"),
        ("-m output_dir=a,b", "cannot be swept"),
        ("-m 'train.lr=interval(0,1)'", "is no list of values"),
        ("-m 'seed=range(0,0)'", "has no value"),
        ("-m seed=0,1 task=score logger=wandb", "nothing to log"),
    ],
)
def test_a_fault_is_found_before_any_job_starts(sweep, tmp_path, arguments, message):
    with pytest.raises(SystemExit, match=message):
        sweep(arguments)
    assert not list(tmp_path.iterdir())


def test_a_corner_of_the_grid_that_cannot_run_is_announced_and_fails_alone(sweep, capsys):
    with pytest.raises(SystemExit, match=r"1 of 4 jobs failed:\n  algorithm=rloo rollout"):
        sweep("-m algorithm=rloo,reinforce_pp rollout.samples=1,2")
    assert len(sweep.started) == 3
    output = capsys.readouterr().out
    assert output.index("no group to compare with") < output.index("Launching")


def test_a_sweep_of_ones_own_comes_from_a_config_folder(sweep, tmp_path):
    (tmp_path / "mine" / "sweep").mkdir(parents=True)
    text = (ROOT / "sweeps" / "resamples.yaml").read_text().replace("2,4,8,12", "4,5")
    (tmp_path / "mine" / "sweep" / "few.yaml").write_text(f"# @package _global_\n{text}")
    configs = sweep("--config-dir mine sweep=few seed=0")
    assert [config.reward.alpha["consistency"] for config in configs] == [1.2, 1.5]


@pytest.mark.parametrize("text", ["hydra: [", "- seed"])
def test_a_broken_file_in_sweeps_is_named(tmp_path, monkeypatch, text):
    (tmp_path / "mine.yaml").write_text(text)
    monkeypatch.setattr("common.config.sweep_files.files", lambda package: tmp_path)
    with pytest.raises(UserError, match=r"mine\.yaml"):
        register_sweeps()
