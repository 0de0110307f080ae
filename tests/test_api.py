"""`faithful_rl`, as programs outside the checkout use it."""

import ast
import re
import subprocess
import sys

import hydra
import pytest
from hydra.core.hydra_config import HydraConfig

import faithful_rl
from tests.helpers import ROOT

PAGE = (ROOT / "docs" / "api.md").read_text()


def python(folder, *arguments):
    environment = {"PYTHONPATH": f"{folder}:{ROOT}"}
    command = sys.executable, *map(str, arguments)
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


@pytest.mark.slow
def test_the_pages_examples_print_what_it_says(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    promised, printed = [], []
    for block in re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL):
        if file := re.match(r"# (\w+\.py)\n", block):
            (tmp_path / file[1]).write_text(block)
        else:
            promised += re.findall(r"print\(.*  # (.*)", block)
            exec(block, {"print": lambda *values: printed.append(" ".join(map(str, values)))})
    assert printed == promised and len(promised) > 5


def test_every_name_is_documented_importable_and_typed():
    source = ast.parse((ROOT / "faithful_rl.py").read_text())
    (typed, *_) = (node.body for node in source.body if isinstance(node, ast.If))
    homes = {alias.name: line.module for line in typed for alias in line.names}
    first_cells = " ".join(re.findall(r"^\| (`.*?) \|", PAGE, re.MULTILINE))
    assert set(re.findall(r"`(\w+)", first_cells)) == set(dir(faithful_rl)) == set(homes)
    assert set(homes) - set(faithful_rl.__all__) == {"Family", "TextOnly"}
    assert {name: getattr(faithful_rl, name).__module__ for name in homes} == homes
    assert not hasattr(faithful_rl, "run_task")


def test_names_are_imported_when_they_are_used(tmp_path):
    code = """import sys, faithful_rl
assert "common" not in sys.modules
faithful_rl.read_answer
assert "hydra" not in sys.modules
from faithful_rl import *
trl_rewards("reward=both")
assert not {"torch", "trl"} & set(sys.modules)"""
    assert (done := python(tmp_path, "-c", code)).returncode == 0, done.stderr


def test_another_common_is_named_in_one_line(tmp_path):
    (tmp_path / "common.py").write_text("")
    line = f"{tmp_path / 'common.py'} hides faithful-rl's package `common`. Rename it.\n"
    assert python(tmp_path, "-c", "import faithful_rl").stderr.endswith(f"ImportError: {line}")
    assert python(tmp_path, "-c", "import run").stderr == f"Error: {line}"


def test_a_users_own_conf_hides_nothing(tmp_path):
    (tmp_path / "conf.py").write_text("")
    code = "import faithful_rl; print(faithful_rl.compose_config('seed=7').seed)"
    assert python(tmp_path, "-c", code).stdout == "7\n"


def test_composing_leaves_a_callers_own_hydra_alone(tmp_path):
    (tmp_path / "mine.yaml").write_text("colour: red")
    with hydra.initialize_config_dir(str(tmp_path), job_name="mine", version_base="1.3"):
        HydraConfig.instance().set_config(hydra.compose("mine", return_hydra_config=True))
        assert faithful_rl.compose_config(["seed=7"]).seed == 7
        assert hydra.compose("mine").colour == "red" and HydraConfig.get().job.name == "mine"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: faithful_rl.train("algorithm=nope"), "algorithm=nope does not exist"),
        (lambda: faithful_rl.train("seed='1"), "cannot be split"),
        (lambda: faithful_rl.train({"model": "tiny"}), "must be KEY=VALUE texts"),
        (lambda: faithful_rl.evaluate(None), "must be KEY=VALUE texts"),
        (lambda: faithful_rl.train("seed=1,2"), "seed=1,2 asks for a sweep"),
        (lambda: faithful_rl.train("sweep=rewards"), "sweep=rewards asks for a sweep"),
        (lambda: faithful_rl.is_correct("3", [], None), "must be a text or a number"),
        (lambda: faithful_rl.is_correct("3", [], float("nan")), "must be a text or a number"),
        (lambda: faithful_rl.train("task=check"), "Compose it with task=train"),
        (lambda: faithful_rl.evaluate(faithful_rl.compose_config()), "Compose it with task=eval"),
        (lambda: faithful_rl.read_summary("nowhere"), "summary.json does not exist"),
        (lambda: faithful_rl.read_metrics("nowhere"), "metrics.jsonl does not exist"),
        (lambda: faithful_rl.is_correct("A", ["x", "y"], "x"), "must be the letter"),
        (lambda: faithful_rl.is_correct("A", ["x", "y"], "AB"), "must be the letter"),
    ],
)
def test_a_mistake_is_a_user_error_and_writes_nothing(tmp_path, monkeypatch, call, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(faithful_rl.UserError, match=message):
        call()
    assert not list(tmp_path.iterdir())


def test_a_wrong_or_unreadable_answer_is_not_correct():
    for response in "<answer>A</answer>", "I cannot tell.":
        assert not faithful_rl.is_correct(response, ["x", "y"], "B")
    assert not faithful_rl.is_correct(r"\boxed{3}", [], "4")
    assert [faithful_rl.is_correct(r"\boxed{3}", [], gold) for gold in (3, 3.0, 4)] == [1, 1, 0]
