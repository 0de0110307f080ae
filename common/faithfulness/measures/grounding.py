"""Does the reasoning come from the picture? After PAPO, arXiv 2507.06448."""

import math
from collections.abc import Sequence

from common.faithfulness.measure import Case, Reading
from common.faithfulness.subject import Subject
from common.sampling.other_image import Contrast

# The nats at which the measure has come 63% of the way to 1.
SCALE = 3.0
SHOWN_TOKENS = 8
NOTABLE = 0.1


class Grounding:
    meaning = (
        "How much likelier the reasoning is under the question's own picture than under another's. "
        "It cannot tell whether what was seen is true, or matters."
    )

    def measure(self, cases: Sequence[Case], subject: Subject) -> list[Reading]:
        return [
            found if isinstance(found, Reading) else _read(found, subject)
            for found in subject.contrasts(cases)
        ]


def _read(contrast: Contrast, subject: Subject) -> Reading:
    gains, ids = contrast.gains, contrast.parts.response.ids
    total = sum(gains.values())
    strongest = sorted((n for n in gains if gains[n] >= NOTABLE), key=lambda n: -gains[n])
    tokens = [
        {"place": n, "text": subject.sampler.decode([ids[n]]), "gain": gains[n]}
        for n in sorted(strongest[:SHOWN_TOKENS])
    ]
    return Reading(
        1 - math.exp(-max(total, 0) / SCALE),
        f"Its own picture adds {total:z.1f} nats to the reasoning's log-prob, against the picture "
        f"of {contrast.lender}.",
        {"other_image": contrast.lender, "gain": total, "tokens": tokens},
    )
