"""Who may import whom."""

import ast
import subprocess
import sys

from tests.helpers import ROOT


def imports(package):
    """Pairs of a source file and a module that it imports."""
    for file in (ROOT / package).rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            name = file.relative_to(ROOT).as_posix()
            if isinstance(node, ast.Import):
                yield from ((name, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield name, node.module


def importers(package, *of):
    return {file for file, module in imports(package) if module.partition(".")[0] in of}


def test_the_reward_methods_only_plug_in():
    assert importers("scs", "common")
    assert not importers("common", "scs", "rlrr") and not importers("scs", "rlrr")
    assert importers("rlrr", "common") and not importers("rlrr", "scs")


def test_hydra_stays_in_the_config_and_transformers_in_the_models():
    for libraries, home in (["hydra", "omegaconf"], "config"), (["transformers"], "models"):
        files = importers("common", *libraries) | importers("scs", *libraries)
        assert files and all(file.startswith(f"common/{home}/") for file in files)


def test_no_task_imports_torch_before_it_has_checked_its_input():
    tasks = ", ".join(f"common.tasks.{file.stem}" for file in ROOT.glob("common/tasks/[a-z]*.py"))
    check = f"import sys, run, {tasks}; assert not {{'torch', 'wandb'}} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", check], cwd=ROOT, check=True)
