"""inputs.json: the weights and the questions that a folder's results came from.

The same settings can come to name other things: files are edited, and a run's best/ changes while
it trains.
"""

import hashlib
from collections.abc import Collection, Sequence
from pathlib import Path

from common.config.messages import list_override
from common.config.schema import Config
from common.console import warn
from common.data.images import IMAGE_ERRORS, open_image
from common.data.question import Question, digest_questions
from common.errors import UserError
from common.folders import by_step
from common.formats import read_versioned, write_versioned
from common.tracking.run_folder import RunFolder
from common.tracking.screened import (
    FILE_NAME,
    digests_of,
    read_pictures,
    skipped_before,
    survey_pictures,
    write_pictures,
)

SAMPLES_OF_A_FILE, SAMPLE_BYTES = 256, 4096
MOST_IDS_SHOWN = 100
_MISREAD = " If the data is as it was, an earlier release misread rows, or chose the wrong ones."


def hold_to_questions(
    folder: RunFolder, config: Config, questions: Sequence[Question]
) -> list[str | None]:
    """As `hold_to_inputs`. It reads only the pictures that the folder does not know already.

    Returns a fault for each question whose row the run could not read when it began.
    """
    faults, unused = skipped_before(folder, questions)
    _hold(folder, config, [question for question in questions if question.id not in faults], unused)
    if faults:
        warn(
            f"Rows that can be read now, and stay left out since {folder.path} began without "
            f"them: {len(faults)}. A new output_dir takes them in."
        )
    return [faults.get(question.id) for question in questions]


def _hold(
    folder: RunFolder, config: Config, questions: Sequence[Question], unused: Collection[str]
) -> None:
    known, left_out = read_pictures(folder.path), config.dataset.leave_out
    pictures = survey_pictures(questions, known, {*left_out, *unused})
    before, now = digests_of(known), digests_of(pictures)
    digest = digest_questions(questions, now)
    is_changed = bool(changed_inputs(folder, {"questions": digest}))
    if is_changed and _binding(folder, config):
        if not known and pictures.keys() & set(left_out):
            warn(
                f"{folder.path} has no record of each picture, so it cannot be checked that only "
                "those of dataset.leave_out have changed."
            )
            stored = read_versioned(folder.inputs_file)
            write_versioned(folder.inputs_file, stored | {"questions": digest})
        elif not known:
            if lost := [q for q in questions if q.id not in unused and _has_lost_a_picture(q)]:
                raise UserError(_describe_changed_pictures(lost, left_out, folder.path))
        elif not changed_inputs(folder, {"questions": digest_questions(questions, now | before)}):
            changed = [q for q in questions if now.get(q.id) != before.get(q.id)]
            raise UserError(_describe_changed_pictures(changed, left_out, folder.path))
    hold_to_inputs(folder, config, digest)
    if pictures != known:
        write_pictures(folder.path, pictures)


def _has_lost_a_picture(question: Question) -> bool:
    try:
        for image in question.images:
            if isinstance(image, Path):
                open_image(image).close()
    except IMAGE_ERRORS:
        return True
    return False


def _describe_changed_pictures(
    changed: Sequence[Question], left_out: Sequence[str], folder: Path
) -> str:
    files = " or ".join(str(image) for image in changed[0].images if isinstance(image, Path))
    override = list_override("dataset.leave_out", [*left_out, *(q.id for q in changed)])
    without = f", or go on without them by adding {override}" * (len(changed) <= MOST_IDS_SHOWN)
    return (
        f"The questions have changed since the results in {folder} were made: the pictures of "
        f"{len(changed)} are altered or gone, such as {files}. Restore them{without or '.'}"
    )


def hold_to_inputs(folder: RunFolder, config: Config, questions: str) -> None:
    """Refuses to add to, or to pass off, what others made. `questions` is their digest."""
    now = {"weights": digest_weights(config.model.name), "questions": questions}
    changed = changed_inputs(folder, now)
    binding = _binding(folder, config)
    if refused := [name for name in changed if name in binding]:
        raise UserError(
            f"The {' and the '.join(refused)} have changed since the results in {folder.path} "
            "were made. Restore them, choose another output_dir, or delete this one."
            + _MISREAD
            * ("questions" in refused and not (folder.path / FILE_NAME).exists())
        )
    if binding and not folder.inputs_file.exists():
        warn(f"{folder.inputs_file} is gone, so the weights and the questions cannot be checked.")
    if not binding:
        if "weights" in changed:
            folder.discard_start()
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
    is_resumable = bool(by_step(folder.checkpoints))
    if folder.summary_file.exists() or not is_resumable:
        return ("weights", "questions") if folder.has_results else ()
    # A user's loss may ask for the reference, which shows only once it is imported.
    may_have_reference = config.algorithm.kl.coef or "loss" in config.algorithm.users_functions
    needs_its_start = config.model.lora.rank or may_have_reference
    return (
        ("weights", "questions")
        if needs_its_start and not folder.start.exists()
        else ("questions",)
    )
