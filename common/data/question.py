"""A question, whatever its source."""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from string import ascii_uppercase as LETTERS

from common.data.images import ImageSource
from common.files import digest_file
from common.grading.correctness import is_right
from common.grading.equivalence import count_different


@dataclass(frozen=True)
class Question:
    id: str
    text: str
    options: tuple[str, ...]
    """Empty for an open question."""
    gold: str | None
    """The right option's letter, or an open question's answer. Only `task=score` may lack one."""
    images: tuple[ImageSource, ...] = ()
    rationale: str | None = None
    columns: Mapping[str, object] = field(default_factory=dict)
    """The source's other fields, for users' reward functions."""
    source: str = ""
    """The name of its benchmark."""
    place: str = field(default="", compare=False)
    """The file and the row that it was read from."""
    system: str | None = None
    """The row's own system turn. It is read only with `prompt.row_system`."""

    def is_right(self, answer: str | None) -> bool:
        return self.gold is not None and is_right(answer, self.options, self.gold)

    def count_answers(self, answers: Iterable[str | None]) -> int:
        """How many different answers were stated. Equivalent ones to an open question are one."""
        stated = [answer for answer in answers if answer is not None]
        return len(set(stated)) if self.options else count_different(stated)


@dataclass(frozen=True)
class Skipped:
    id: str
    reason: str
    place: str = ""
    source: str = ""
    is_bad: bool = True
    """False for a sound row that the settings leave out, such as an open question."""


def digest_questions(
    questions: Iterable[Question], pictures: Mapping[str, Sequence[str]] | None = None
) -> str:
    """`pictures` has the digests that are known already, by question."""

    def digests(question: Question) -> Sequence[str]:
        return (pictures or {}).get(question.id) or list(map(digest_image, question.images))

    def content(q: Question) -> list[object]:
        # Stored runs have digests in which a question with no system turn has no place for one.
        system = [q.system] if q.system else []
        return [q.id, q.text, q.options, q.gold, q.rationale, digests(q), *system]

    return _digest(list(map(content, questions)))


def digest_ids(questions: Iterable[Question]) -> str:
    return _digest([question.id for question in questions])


def _digest(listed: object) -> str:
    return hashlib.sha256(json.dumps(listed).encode()).hexdigest()


def digest_image(image: ImageSource) -> str:
    """A generated picture follows from its id. One that cannot be read is reported elsewhere."""
    if not isinstance(image, Path):
        return str(getattr(image, "name", ""))
    try:
        return digest_file(image)[:16] if image.is_file() else ""
    except OSError:
        return ""


def render_question(question: Question, instruction: str) -> str:
    options = [f"{letter}. {text}" for letter, text in zip(LETTERS, question.options, strict=False)]
    return "\n".join(line for line in [question.text, *options, instruction] if line)
