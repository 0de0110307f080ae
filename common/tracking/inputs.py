"""inputs.json: the weights and the questions that a folder's results came from.

The same settings can come to name other things: files are edited, and a run's best/ changes while
it trains.
"""

import hashlib
import shutil
from collections.abc import Sequence
from pathlib import Path

from common.config.schema import Config
from common.errors import UserError
from common.formats import read_versioned, write_versioned
from common.tracking.run_folder import RunFolder

SAMPLES_OF_A_FILE, SAMPLE_BYTES = 256, 4096


def hold_to_inputs(folder: RunFolder, config: Config, questions: str) -> None:
    """Refuses to add to, or to pass off, what others made. `questions` is their digest."""
    now = {"weights": digest_weights(config.model.name), "questions": questions}
    changed = changed_inputs(folder, now)
    binding = _binding(folder, config)
    if refused := [name for name in changed if name in binding]:
        raise UserError(
            f"The {' and the '.join(refused)} have changed since the results in {folder.path} "
            "were made. Restore them, choose another output_dir, or delete this one."
        )
    if not binding:
        if "weights" in changed:
            shutil.rmtree(folder.start, ignore_errors=True)
        write_versioned(folder.inputs_file, now)


def changed_inputs(folder: RunFolder, now: dict[str, str | None]) -> list[str]:
    stored = read_versioned(folder.inputs_file) if folder.inputs_file.exists() else now
    return [name for name, digest in now.items() if digest and digest != stored.get(name)]


def digest_weights(model: str) -> str | None:
    """Training changes nearly every weight, so a megabyte of each file tells two models apart."""
    files = sorted(Path(model).expanduser().glob("*.safetensors"))
    digest = hashlib.sha256()
    for path in files:
        size = path.stat().st_size
        with path.open("rb") as file:
            for number in range(SAMPLES_OF_A_FILE):
                file.seek(size * number // SAMPLES_OF_A_FILE)
                digest.update(file.read(SAMPLE_BYTES))
    return digest.hexdigest() if files else None


def _binding(folder: RunFolder, config: Config) -> Sequence[str]:
    """The inputs that what is kept of the folder depends on."""
    is_resumable = any(folder.checkpoints.glob("step_*"))
    if folder.summary_file.exists() or not is_resumable:
        return ("weights", "questions") if folder.has_results else ()
    needs_its_start = config.model.lora.rank or config.algorithm.kl.coef
    return (
        ("weights", "questions")
        if needs_its_start and not folder.start.exists()
        else ("questions",)
    )
