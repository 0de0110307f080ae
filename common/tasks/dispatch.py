"""Starts the task that a config names."""

import importlib
import os

from common.config.schema import Config


def run_task(config: Config) -> None:
    # torch then asks Linux for huge pages, which spares a CPU step most of its page faults.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    # Imported late, so that each task pays only for the libraries that it uses.
    importlib.import_module(f"common.tasks.{config.task.name}").run(config)
