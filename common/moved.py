"""Modules that a release had at another path. The old path imports the very same module."""

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

MOVED = {
    "common.config.launching": "common.launch.launching",
    "common.config.planning": "common.launch.planning",
    "common.config.probe": "common.assembly.probe",
    "common.config.rewards": "common.assembly.rewards",
    "common.data.screening": "common.assembly.screening",
    "common.evaluation.runner": "common.assembly.study_runner",
    "common.evaluation.start": "common.assembly.study_start",
    "common.evaluation.subject": "common.assembly.subject",
    "common.reporting.plots": "common.plots",
    "common.reporting.statistics": "common.statistics",
    "common.rewards.importing": "common.importing",
    "common.sampling.engines": "common.assembly.engines",
    "common.sweeping.process": "common.launch.process",
    "common.tracking.caches": "common.caches",
    "common.tracking.console": "common.console",
    "common.tracking.files": "common.files",
    "common.tracking.formats": "common.formats",
    "common.training.assembly": "common.assembly.training",
    "common.training.preparation": "common.assembly.preparation",
    "rlrr.sentences": "common.grading.sentences",
}


class _OldPaths:
    """A finder and loader for Python's import system."""

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in MOVED else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        # The import statement gives whatever it finds here afterwards.
        sys.modules[module.__name__] = importlib.import_module(MOVED[module.__name__])


def serve_old_paths() -> None:
    sys.meta_path.append(_OldPaths())
