"""Starts the task that a config names."""

import importlib

from common.config.schema import Config


def run_task(config: Config) -> None:
    # Imported late, so that each task pays only for the libraries that it uses.
    importlib.import_module(f"common.tasks.{config.task.name}").run(config)
