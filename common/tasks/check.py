"""`task=check`: what a run would train on and leave out. It loads no weights."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

from common.assembly.leaving_out import check_left_out, list_as_skipped
from common.config.schema import Config
from common.config.sections.dataset import compared_dataset
from common.console import say, warn
from common.data.attachments import Embedded
from common.data.datasets import Dataset, divide, load_evaluation, open_parts, with_validation_sets
from common.data.images import IMAGE_ERRORS, ImageSource, open_image
from common.data.overlap import find_overlap
from common.data.question import Question
from common.data.splits import Part
from common.files import write_jsonl
from common.models.codec import Codec
from common.tracking.run_folder import open_run_folder

OVERLAPS_SHOWN = 3


def run(config: Config) -> None:
    parts = list(open_parts(config.dataset, config.prompt.row_system))
    limit = None if config.train.eval_every else 0
    dataset = divide(parts, config.dataset, limit)
    dataset = with_validation_sets(dataset, config.dataset, limit, config.prompt.row_system)
    evaluation = list(_evaluation_questions(config, parts))
    # These import transformers, which takes seconds that a file that is refused should not cost.
    from common.assembly.screening import (
        find_objections,
        report_skipped,
        try_questions,
        warn_of_prompts,
        write_skipped,
    )
    from common.models.loading import load_codec, model_source, quieten_libraries

    quieten_libraries()
    with open_run_folder(config) as folder:
        with model_source(config.model.name, config.start_seed) as source:
            codec = load_codec(source, config.model, config.prompt)
        left_out = set(config.dataset.leave_out)
        check_left_out(dataset, left_out)
        asked = [question for question in dataset.questions if question.id not in left_out]
        dataset = replace(list_as_skipped(dataset, left_out), questions=asked)
        dataset, lengths = try_questions(dataset, codec, config.rollout.max_prompt_tokens)
        compared = dataset.validation + dataset.further + evaluation
        overlap = [
            {"id": other.id, "place": other.place, "train_id": own.id, "train_place": own.place}
            for other, own in find_overlap(dataset.train, compared)
        ]
        summary = _summarize(dataset, sorted(lengths.values()))
        summary |= {"compared": len(compared), "overlap": len(overlap)}
        folder.write_setup(config)
        write_jsonl(folder.path / "questions.jsonl", _lines(dataset, lengths))
        write_skipped(dataset.skipped, folder.path)
        write_jsonl(folder.path / "overlap.jsonl", overlap)
        folder.write_summary(summary)
    if example := max(dataset.train, key=lambda q: (bool(q.images), bool(q.system)), default=None):
        say(f"The prompt of {example.id}, as the model gets it:\n{_prompt(example, codec)}\n")
    say(_describe(summary, config))
    for pair in overlap[:OVERLAPS_SHOWN]:
        say(f"  {pair['id']} repeats {pair['train_id']}")
    report_skipped(dataset)
    warn_of_prompts(codec, dataset.questions, config.model.name)
    for note in _image_notes(dataset.questions, evaluation, codec):
        warn(note)
    for objection in find_objections(dataset, config.dataset.max_skipped):
        warn(f"A run would stop here. {objection}")
    say(f"questions.jsonl, skipped.jsonl and overlap.jsonl are in {folder.path.resolve()}")


def _prompt(question: Question, codec: Codec) -> str:
    """Decoded from its ids, with each run of image tokens written once, beside its length."""
    ids = list(codec.prompt(question).ids)
    text: str = codec.tokenizer.decode(ids, clean_up_tokenization_spaces=False)
    # Only the ids tell which of a processor's tokens stand for an image, and which frame it.
    repeated = {first for first, second in pairwise(ids) if first == second}
    for number in (repeated | {codec.family.image_token_id}) & codec.family.vision_token_ids():
        token = re.escape(codec.tokenizer.convert_ids_to_tokens(number))
        text = re.sub(f"({token})+", lambda run: f"[{run[1]} x {run[0].count(run[1])}]", text)
    return text


def _image_notes(
    questions: Sequence[Question], compared: Sequence[Question], codec: Codec
) -> Iterator[str]:
    if not codec.family.sees_images:
        if any(question.images for question in questions):
            yield "This model reads text only, so it is asked without the images."
    elif moving := [q for q in questions if any(map(_has_several_frames, q.images))]:
        yield (
            f"Questions with an animation or an image of several pages: {len(moving)}, such as "
            f"{moving[0].place}. The model sees only the first frame."
        )
    paths = (image for question in compared for image in question.images if isinstance(image, Path))
    if missing := [path for path in paths if not path.is_file()]:
        yield (
            f"Images of the test questions that are missing: {len(missing)}, such as "
            f"{missing[0]}. An overlap with those questions cannot be found."
        )


def _has_several_frames(source: ImageSource) -> bool:
    if not isinstance(source, Path | Embedded):
        return False
    with suppress(*IMAGE_ERRORS), open_image(source) if isinstance(source, Path) else source() as i:
        # A camera's JPEG often holds a preview as a second frame.
        return i.format != "MPO" and getattr(i, "is_animated", False)
    return False


def _evaluation_questions(config: Config, parts: Sequence[Part]) -> Iterator[Question]:
    for part in parts:
        yield from (entry.item for entry in part.unused_test() if isinstance(entry.item, Question))
    for name, path in config.task.against.items():
        for question in load_evaluation(compared_dataset(name, path, config.dataset)).questions:
            yield replace(question, id=f"{path}:{question.id}") if name == "file" else question


def _lines(dataset: Dataset, lengths: Mapping[str, int]) -> Iterator[dict[str, object]]:
    """The rows of `dataset.split`, and so not those of a validation split or set beside it."""
    further = {question.id for question in dataset.further}
    for question in dataset.questions:
        kind = dataset.validating.get(question.id)
        if kind != "validation" and question.id not in further:
            yield {
                "id": question.id,
                "question": question.text,
                "options": question.options,
                "gold": question.gold,
                "images": len(question.images),
                "rationale": question.rationale,
                "dataset": question.source,
                "held_out": kind == "held_out",
                "prompt_tokens": lengths[question.id],
                **({"system": question.system} if question.system else {}),
            }


def _summarize(dataset: Dataset, lengths: Sequence[int]) -> dict[str, Any]:
    train = dataset.train
    letters = Counter(str(question.gold) for question in train if question.options)
    shares = {"shortest": 0.0, "median": 0.5, "p95": 0.95, "longest": 1.0} if lengths else {}
    sets = {name: len(questions) for name, questions in dataset.sets.items()}
    return {
        "train": len(train),
        "train_by_dataset": dict(Counter(question.source for question in train)),
        "validation": len(dataset.validation),
        "held_out": sum(dataset.validating[q.id] == "held_out" for q in dataset.validation),
        **({"validation_sets": sets} if sets else {}),
        "open": sum(not question.options for question in train),
        "with_images": sum(bool(question.images) for question in train),
        "with_rationale": sum(bool(question.rationale) for question in train),
        "skipped": len(dataset.skipped),
        "bad": sum(row.is_bad for row in dataset.skipped),
        "prompt_tokens": {k: lengths[round(at * (len(lengths) - 1))] for k, at in shares.items()},
        "gold_letters": dict(sorted(letters.items())),
    }


def _describe(summary: Mapping[str, Any], config: Config) -> str:
    def listed(counts: Mapping[str, object]) -> str:
        return ", ".join(f"{name} {count}" for name, count in counts.items()) or "none"

    letters = summary["gold_letters"]
    spread = {letter: f"{count / sum(letters.values()):.0%}" for letter, count in letters.items()}
    kinds = {
        key.replace("_", " "): summary[key] for key in ("open", "with_images", "with_rationale")
    }
    rows = {
        "To train on": f"{summary['train']} ({listed(summary['train_by_dataset'])})",
        "  of which": listed(kinds),
        "For validation": f"{summary['validation']}, of which {summary['held_out']} are held out",
        **({"Further sets": listed(sets)} if (sets := summary.get("validation_sets")) else {}),
        "Skipped": f"{summary['skipped']}, of which {summary['bad']} are bad rows",
        "Prompt tokens": f"{listed(summary['prompt_tokens'])}; "
        f"{config.model.name} is allowed {config.rollout.max_prompt_tokens}",
        "Gold letters": listed(spread),
        "Overlap": f"{summary['overlap']} of {summary['compared']} validation and test questions "
        "are also trained on",
    }
    return "\n".join(f"{name:<16}{value}" for name, value in rows.items())
