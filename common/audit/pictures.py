"""The images of the drawn questions, from the dataset that was evaluated."""

import io
from collections.abc import Sequence
from dataclasses import dataclass

from common.audit.sample import Evaluation, Prediction
from common.config.sections.dataset import dataset_problems
from common.console import progress
from common.data.datasets import load_evaluation
from common.data.images import IMAGE_ERRORS, ImageSource, load_image
from common.data.question import Question, digest_questions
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
    listed = load_evaluation(evaluation.config.dataset).questions
    questions: dict[object, Question] = {
        (question.source, question.id, question.text, question.options, question.gold): question
        for question in listed
    }
    pictures = {}
    with progress("images", len(drawn), transient=True) as bar:
        for prediction in drawn:
            if (question := questions.get(prediction.asked)) is None:
                raise refusal(f"{prediction.question_id} has changed there, or is gone.")
            try:
                pictures[prediction.id] = [_embed(image) for image in question.images]
            except IMAGE_ERRORS as error:
                raise refusal(f"an image of {question.id} cannot be read: {error}") from None
            bar.update()
    changed = changed_inputs(RunFolder(evaluation.folder), {"questions": digest_questions(listed)})
    return Pictures(pictures, bool(changed))


def _embed(source: ImageSource) -> str:
    encoded = io.BytesIO()
    load_image(source, MAX_PIXELS).save(encoded, "WEBP", quality=85)
    return data_uri("image/webp", encoded.getvalue())
