"""The models that a run keeps: checkpoints to resume from, the KL's reference, best/ and final/."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

from safetensors import SafetensorError

from common.errors import UserError
from common.models.loading import save_policy
from common.models.policy import Policy
from common.tracking.files import recover_folder, replacing_folder, write_json
from common.tracking.run_folder import FORMAT_VERSION, read_versioned
from common.training.backend import Backend

STATE_FILE = "training_state.json"


@dataclass
class Progress:
    step: int = 0
    seconds: float = 0.0
    accuracy_before: float | None = None
    accuracy: float | None = None
    """From the latest validation."""


def read_progress(folder: Path) -> Progress:
    record = read_versioned(folder / STATE_FILE)
    del record["format_version"]
    return Progress(**record)


class ModelStore:
    def __init__(self, run: Path, keep: int) -> None:
        self._checkpoints = run / "checkpoints"
        self._keep = keep
        self.reference = self._checkpoints / "reference"
        self.best, self.final = run / "best", run / "final"
        recover_folder(self.best)

    def newest_checkpoint(self) -> Path | None:
        return max(self._checkpoints.glob("step_*"), default=None)

    def save_checkpoint(self, backend: Backend, progress: Progress) -> None:
        path = self._checkpoints / f"step_{progress.step:06d}"
        with _saving(path, backend.policy, progress) as folder:
            backend.save_optimizer(folder)
        # Only now, so that a save that fails leaves the last one.
        for old in sorted(self._checkpoints.glob("step_*"))[: -self._keep]:
            shutil.rmtree(old)

    def save_model(self, path: Path, policy: Policy, progress: Progress) -> None:
        with _saving(path, policy, progress):
            pass

    def best_progress(self) -> Progress | None:
        """Read from best/ itself, which may be newer than the checkpoint a run resumed from."""
        return read_progress(self.best) if self.best.exists() else None


@contextmanager
def _saving(path: Path, policy: Policy, progress: Progress) -> Iterator[Path]:
    try:
        with replacing_folder(path) as folder:
            save_policy(policy, folder)
            write_json(folder / STATE_FILE, {"format_version": FORMAT_VERSION, **asdict(progress)})
            yield folder
    except (OSError, SafetensorError) as error:
        raise UserError(
            f"{path} could not be saved: {error}. Earlier checkpoints are untouched. "
            "Make room, and the same command goes on from the newest."
        ) from error
