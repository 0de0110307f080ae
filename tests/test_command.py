"""The program as users start it: from a checkout, and installed."""

import shutil
import subprocess
import sys
import sysconfig
import venv

import pytest

from tests.conftest import skip_outside_ci
from tests.helpers import QUICK, ROOT, read_jsonl, read_summary, run_command


def test_a_refused_config_is_one_line_and_leaves_nothing(tmp_path):
    for override in "train.stpes=1", "rollout.samples=1", "+reward.custom.mine=no.py:f":
        done = run_command(tmp_path, override)
        assert done.returncode == 1 and done.stderr.startswith("Error: ")
        assert done.stderr.count("\n") == 1 and done.stdout == ""
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "arguments",
    [
        "--help",
        "experiment=paper algorithm=grpo --cfg job --resolve",
        "rollout.samples=1",
        "+reward.custom.mine=no.py:f",
        "task=score input=in.jsonl",
    ],
)
def test_what_needs_no_model_does_not_import_torch(tmp_path, monkeypatch, arguments):
    (tmp_path / "in.jsonl").write_text('{"response": "A", "options": ["x", "y"]}')
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    done = run_command(tmp_path, *arguments.split())
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "hydra" in imported and not imported & {"torch", "transformers"}
    assert done.returncode == (arguments in ("rollout.samples=1", "+reward.custom.mine=no.py:f"))


def test_the_papers_experiment_composes_with_its_own_groups(tmp_path):
    shown = run_command(tmp_path, "experiment=paper", "algorithm=grpo", "-c", "job", "--resolve")
    for line in "name: vllm", "name: zero3", "name: scs_mix", "consistency: 2.4", "samples: 16":
        assert line in shown.stdout


def test_each_job_of_a_multirun_has_its_folder_and_relative_paths_hold(tmp_path):
    (tmp_path / "in.jsonl").write_text('{"response": "A", "options": ["x", "y"], "gold": "A"}')
    arguments = "-m task=score input=in.jsonl reward.alpha.accuracy=1,2 hydra.job.chdir=true"
    assert run_command(tmp_path, *arguments.split()).returncode == 0
    files = sorted(tmp_path.glob("outputs/multirun/*/*/scores.jsonl"))
    assert [read_jsonl(file)[0]["reward"] for file in files] == [1, 2]


def check(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_trains_outside_the_checkout(tmp_path, source):
    copy = tmp_path / "copy"
    left_out = shutil.ignore_patterns(".*", "outputs", "build", "*.egg-info", "__pycache__")
    shutil.copytree(ROOT, copy, ignore=left_out)
    pip, offline = (
        (sys.executable, "-m", "pip"),
        ("--no-deps", "--no-build-isolation", "--no-index"),
    )
    if source == "wheel":
        check(*pip, "wheel", *offline, "--wheel-dir", tmp_path, copy, cwd=tmp_path)
        (requirement,) = tmp_path.glob("*.whl")
    else:
        if not shutil.which("git"):
            skip_outside_ci("git is not installed")
        git = "git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"
        for arguments in ["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Copy"]:
            check(*git, *arguments, cwd=copy)
        requirement = f"git+{copy.as_uri()}"

    # The new environment borrows our libraries. It does not read the .pth files among them, so it
    # cannot see the checkout.
    venv.create(tmp_path / "env")
    (packages,) = tmp_path.glob("env/lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    python = tmp_path / "env" / "bin" / "python"
    check(python, *pip[1:], "install", *offline, "--ignore-installed", requirement, cwd=tmp_path)
    shutil.rmtree(copy)
    assert str(packages) in check(python, "-c", "import scs; print(scs.__file__)", cwd=tmp_path)

    faster = () if source == "wheel" else (*QUICK[1:], "train.warm_start.steps=2")
    check(python.with_name("faithful-rl"), *faster, "model=tiny", "train.steps=1", cwd=tmp_path)
    (run,) = tmp_path.glob("outputs/*")
    assert read_summary(run)["steps"] == 1 and read_jsonl(run / "metrics.jsonl")[0]["step"] == 1

    (tmp_path / "in.jsonl").write_text('{"response": "A", "options": ["x", "y"]}')
    sweep = "sweep=resamples reward.scs.resamples=2 task=score input=in.jsonl output_dir=swept"
    output = check(python.with_name("faithful-rl"), *sweep.split(), cwd=tmp_path)
    assert len(list(tmp_path.glob("swept/*/scores.jsonl"))) == 3
    assert f"  {python.with_name('faithful-rl')} {sweep}\n" in output
