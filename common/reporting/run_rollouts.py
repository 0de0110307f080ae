"""The few rollouts that a run's page shows, however long the run."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby, islice
from pathlib import Path
from typing import Any, TypeVar

from common.formats import read_records
from common.reporting.pages import data_uri
from common.tracking.thumbnails import ILLUSTRATED_QUESTIONS

MOST_STEPS = 10
MOST_RESPONSES = 6

Rollout = Mapping[str, Any]
Item = TypeVar("Item")


@dataclass(frozen=True)
class Piece:
    text: str
    pattern: str | None = None
    starts_sentence: bool = False


@dataclass(frozen=True)
class ShownResponse:
    rollout: Rollout
    kept: list[Piece]
    rest: list[Piece]
    """What follows SCS's cut. Without SCS, all is kept."""

    @property
    def is_right(self) -> bool:
        return _is_right(self.rollout)


@dataclass(frozen=True)
class ShownGroup:
    images: list[str | None]
    """None for one whose file is gone."""
    responses: list[ShownResponse]
    sampled: int
    right: int


def choose_rollouts(run: Path) -> dict[int, list[ShownGroup]]:
    files = {int(f.stem.removeprefix("step_")): f for f in run.glob("rollouts/step_*.jsonl")}
    return {step: list(_groups(files[step], run)) for step in spread(sorted(files), MOST_STEPS)}


def spread(items: Sequence[Item], most: int) -> list[Item]:
    """The first, the last, and others at even distances."""
    if len(items) <= most:
        return list(items)
    return [items[round(n * (len(items) - 1) / (most - 1))] for n in range(most)]


def _groups(file: Path, run: Path) -> Iterator[ShownGroup]:
    by_question = groupby(read_records(file), key=lambda rollout: rollout["question_id"])
    for _, group in islice(by_question, ILLUSTRATED_QUESTIONS):
        ranked = sorted(group, key=lambda rollout: rollout["reward"], reverse=True)
        yield ShownGroup(
            [_thumbnail(run, name) for name in ranked[0].get("images", ())],
            [annotate(rollout) for rollout in spread(ranked, MOST_RESPONSES)],
            sampled=len(ranked),
            right=sum(map(_is_right, ranked)),
        )


def _is_right(rollout: Rollout) -> bool:
    # The term knows that an open question's answer can be written in several ways.
    return bool(rollout["terms"].get("accuracy", rollout["answer"] == rollout["gold"]))


def _thumbnail(run: Path, name: str) -> str | None:
    # A page gets passed on, so it takes in no file from outside images/.
    file = run / "images" / Path(name).name
    return data_uri("image/jpeg", file.read_bytes()) if file.is_file() else None


def annotate(rollout: Rollout) -> ShownResponse:
    """Splits the response at its sentences and at the cut, and loses no character."""
    cut = rollout.get("scs", {}).get("kept_chars", len(rollout["response"]))
    kept, rest, position = [], [], 0
    for piece in _sentence_pieces(rollout["response"], rollout.get("sentences", ())):
        at = max(cut - position, 0)
        if before := piece.text[:at]:
            kept.append(Piece(before, piece.pattern, piece.starts_sentence))
        if after := piece.text[at:]:
            rest.append(Piece(after, piece.pattern, piece.starts_sentence and not before))
        position += len(piece.text)
    return ShownResponse(rollout, kept, rest)


def _sentence_pieces(text: str, sentences: Sequence[Mapping[str, str]]) -> Iterator[Piece]:
    """A sentence is logged with single spaces, so it is looked for without any."""
    places = [place for place, character in enumerate(text) if not character.isspace()]
    squeezed, searched, position = "".join(text.split()), 0, 0
    for sentence in sentences:
        wanted = "".join(sentence["text"].split())
        if wanted and (found := squeezed.find(wanted, searched)) >= 0:
            searched = found + len(wanted)
            start, end = places[found], places[searched - 1] + 1
            yield Piece(text[position:start])
            yield Piece(text[start:end], sentence["pattern"], starts_sentence=True)
            position = end
    yield Piece(text[position:])
