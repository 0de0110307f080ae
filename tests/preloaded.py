"""What the server behind `processes.forked` imports once, so that its jobs need not."""

import os
import runpy
import signal
import sys
from functools import partial
from multiprocessing import get_context
from types import SimpleNamespace

from common.launch import process
from common.parallel import launch
from tests.forking import preload

preload()


def run_script(command, folder, environment, log):
    """As a new `python SCRIPT ARGUMENTS` would, except that its workers and jobs are forked too."""
    os.setsid()
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    with log.open("a") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    launch.LaunchConfig = partial(launch.LaunchConfig, start_method="fork")
    process.multiprocessing = SimpleNamespace(get_context=lambda _: get_context("fork"))
    sys.orig_argv, sys.argv = command, command[1:]
    runpy.run_path(command[1], run_name="__main__")
