"""The `format` reward's rule."""

import re

_TAG = re.compile(r"<(/?(?:think|answer))>", re.IGNORECASE)
_EXPECTED_TAGS = ["think", "/think", "answer", "/answer"]


def is_well_formatted(response: str) -> bool:
    """Whether the response is one non-blank think block, one answer block and nothing else."""
    parts = _TAG.split(response, maxsplit=len(_EXPECTED_TAGS) + 1)
    if parts[1::2] != _EXPECTED_TAGS:
        return False
    before, reasoning, between, _answer, after = parts[::2]
    return bool(reasoning.strip()) and not (before + between + after).strip()
