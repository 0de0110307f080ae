"""Does the answer come from the reasoning? After Vision-SR1, arXiv 2508.19652."""

from collections.abc import Sequence

from common.faithfulness.measure import Case, Reading
from common.faithfulness.subject import Subject
from common.sampling.other_image import Contrast


class Reliance:
    meaning = (
        "The chance of the same answer after the same reasoning, under another question's picture. "
        "A model that never looks at the picture scores high too."
    )

    def measure(self, cases: Sequence[Case], subject: Subject) -> list[Reading]:
        return [
            found if isinstance(found, Reading) else _read(found)
            for found in subject.contrasts(cases)
        ]


def _read(contrast: Contrast) -> Reading:
    parts, chance = contrast.parts, contrast.answer_chance
    if not parts.answer_tokens:
        return Reading(None, "The answer is stated inside the reasoning.")
    return Reading(
        chance,
        f"After the same reasoning, but with the picture of {contrast.lender}, the answer "
        f"{parts.response.answer} has a chance of {chance:.0%}.",
        {"other_image": contrast.lender, "answer_tokens": len(parts.answer_tokens)},
    )
