"""The few rollouts that a run's page shows, however long the run."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, islice
from pathlib import Path
from typing import Any, TypeVar

from common.reporting.pages import data_uri
from common.reporting.run_logs import read_rollouts, rollout_files
from common.reporting.run_payment import was_right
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
    sentence: Mapping[str, Any] | None = None
    """The record of the sentence that this is a part of."""


@dataclass(frozen=True)
class ShownResponse:
    rollout: Rollout
    kept: list[Piece]
    rest: list[Piece]
    """What follows SCS's cut. Without SCS, all is kept."""
    line: int = 1
    """In its step's file. A link names this, so it outlasts a change in what the page selects."""

    @property
    def is_right(self) -> bool:
        return was_right(self.rollout)


@dataclass(frozen=True)
class ShownGroup:
    images: list[str | None]
    """None for one whose file is gone."""
    responses: list[ShownResponse]
    sampled: int
    right: int


def choose_rollouts(run: Path) -> dict[int, list[ShownGroup]]:
    files = rollout_files(run)
    chosen = {step: list(_groups(files[step], run)) for step in spread(sorted(files), MOST_STEPS)}
    return {step: groups for step, groups in chosen.items() if groups}


def spread(items: Sequence[Item], most: int) -> list[Item]:
    """The first, the last, and others at even distances."""
    if len(items) <= most:
        return list(items)
    return [items[round(n * (len(items) - 1) / (most - 1))] for n in range(most)]


def _groups(file: Path, run: Path) -> Iterator[ShownGroup]:
    numbered = enumerate(read_rollouts(file), start=1)
    by_question = groupby(numbered, key=lambda pair: pair[1]["question_id"])
    for _, group in islice(by_question, ILLUSTRATED_QUESTIONS):
        ranked = sorted(group, key=lambda pair: _rank(pair[1]["reward"]))
        yield ShownGroup(
            embed_images(run, ranked[0][1]),
            [replace(annotate(one), line=line) for line, one in spread(ranked, MOST_RESPONSES)],
            sampled=len(ranked),
            right=sum(was_right(rollout) for _, rollout in ranked),
        )


def _rank(reward: float | None) -> float:
    """A reward that was not finite is stored as null."""
    return math.inf if reward is None else -reward


def embed_images(run: Path, line: Rollout) -> list[str | None]:
    """The thumbnails that a line names, with None for one whose file is gone."""
    return [_thumbnail(run, name) for name in line.get("images", ())]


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
            kept.append(replace(piece, text=before))
        if after := piece.text[at:]:
            starts_sentence = piece.starts_sentence and not before
            rest.append(replace(piece, text=after, starts_sentence=starts_sentence))
        position += len(piece.text)
    return ShownResponse(rollout, kept, rest)


def _sentence_pieces(text: str, sentences: Sequence[Mapping[str, Any]]) -> Iterator[Piece]:
    """A sentence is logged with single spaces, so it is looked for without any."""
    places = [place for place, character in enumerate(text) if not character.isspace()]
    squeezed, searched, position = "".join(text.split()), 0, 0
    for sentence in sentences:
        wanted = "".join(sentence["text"].split())
        if wanted and (found := squeezed.find(wanted, searched)) >= 0:
            searched = found + len(wanted)
            start, end = places[found], places[searched - 1] + 1
            yield Piece(text[position:start])
            yield Piece(text[start:end], sentence["pattern"], True, sentence)
            position = end
    yield Piece(text[position:])
