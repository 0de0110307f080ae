"""What a task may load before it has checked its input. `make lint` checks the layers."""

import subprocess
import sys

from tests.helpers import ROOT


def test_no_task_imports_torch_before_it_has_checked_its_input():
    tasks = ", ".join(f"common.tasks.{file.stem}" for file in ROOT.glob("common/tasks/[a-z]*.py"))
    check = f"import sys, run, {tasks}; assert not {{'torch', 'wandb'}} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", check], cwd=ROOT, check=True)
