"""The images of the drawn questions, from the dataset that was evaluated."""

import io
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from common.audit.sample import Evaluation, Prediction
from common.config.sections.dataset import dataset_problems
from common.console import progress
from common.data.datasets import Dataset, load_evaluation
from common.data.forms import NOT_SHOWN
from common.data.images import IMAGE_ERRORS, ImageSource, load_image
from common.data.question import digest_questions
from common.errors import UserError
from common.reporting.pages import data_uri
from common.tracking.inputs import changed_inputs
from common.tracking.run_folder import RunFolder

# What a model is shown by default. Labels in a diagram must stay legible.
MAX_PIXELS = 640 * 28 * 28


@dataclass(frozen=True)
class Pictures:
    by_response: dict[str, list[str]]
    may_have_changed: bool
    sources: dict[str, tuple[ImageSource, ...]] = field(default_factory=dict)
    """By response, as the dataset has them."""


def load_pictures(evaluation: Evaluation, drawn: Sequence[Prediction]) -> Pictures:
    """A missing image is an error, since it would falsify a mark."""

    def refusal(cause: str) -> UserError:
        return UserError(
            f"The images of {evaluation.folder} come from its dataset, and {cause}\n"
            "Run this in the directory where task=eval ran, or set the path of the same data "
            f"under `dataset` in {evaluation.folder / 'config.yaml'}."
        )

    if problem := next(dataset_problems(evaluation.config.dataset), None):
        raise refusal(problem)
    dataset = _reload(evaluation)
    # A release may have asked these without their video or sound.
    unshown = {(row.source, row.id) for row in dataset.skipped if NOT_SHOWN in row.reason}
    images = {
        _identity(q.source, q.id, q.text, q.options, q.gold): q.images for q in dataset.questions
    }
    pictures, sources = {}, {}
    with progress("images", len(drawn), transient=True) as bar:
        for prediction in drawn:
            name = prediction.dataset, prediction.question_id
            asked = _identity(*name, prediction.question, prediction.options, prediction.gold)
            if asked not in images and name not in unshown:
                raise refusal(f"{prediction.question_id} has changed there, or is gone.")
            sources[prediction.id] = images.get(asked, ())
            try:
                pictures[prediction.id] = [_embed(image) for image in sources[prediction.id]]
            except IMAGE_ERRORS as error:
                raise refusal(f"an image of {name[1]} cannot be read: {error}") from None
            bar.update()
    digest: dict[str, str | None] = {"questions": digest_questions(dataset.questions)}
    return Pictures(pictures, bool(changed_inputs(RunFolder(evaluation.folder), digest)), sources)


def _reload(evaluation: Evaluation) -> Dataset:
    settings = evaluation.config.dataset
    ids = (prediction.question_id for prediction in evaluation.predictions.values())
    # The first release passed over the validation file unless dataset.split asked for it.
    if not all(name.startswith("validation/") for name in ids):
        settings = replace(settings, validation_path=None)
    return load_evaluation(settings, evaluation.config.prompt.row_system)


def _identity(
    source: str, name: str, text: str, options: Sequence[str], gold: str | None
) -> tuple[object, ...]:
    """Not the whole text, since a later release may find where the options end more exactly."""
    return source, name, gold, *(words.partition("\n")[0] for words in (text, *options[:1]))


def _embed(source: ImageSource) -> str:
    encoded = io.BytesIO()
    load_image(source, MAX_PIXELS).save(encoded, "WEBP", quality=85)
    return data_uri("image/webp", encoded.getvalue())
