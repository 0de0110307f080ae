"""Tries every question before the work starts, so that none can stop it midway."""

import hashlib
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from pathlib import Path

from common.assembly.leaving_out import check_left_out, list_as_skipped
from common.assembly.trying import Trial, try_all
from common.config.schema import Config
from common.console import say, warn
from common.data.datasets import Dataset
from common.data.question import Question, Skipped
from common.errors import UserError
from common.evaluation.training_run import find_other_chat
from common.files import write_jsonl
from common.formats import read_versioned
from common.models.codec import Codec
from common.parallel.world import ALONE, World
from common.tracking.run_folder import RunFolder
from common.tracking.screened import Tried, read_tried, skipped_before, write_tried

SKIPS_SHOWN = 5


def screen(
    dataset: Dataset,
    codec: Codec,
    config: Config,
    folder: Path,
    world: World = ALONE,
    answered: Collection[str] = (),
) -> Dataset:
    remark = partial(warn_of_prompts, codec, model=config.model.name)
    return screen_by(
        partial(_count_tokens, codec), dataset, config, folder, world, answered, remark
    )


def screen_by(
    trial: Trial,
    dataset: Dataset,
    config: Config,
    folder: Path,
    world: World = ALONE,
    answered: Collection[str] = (),
    remark_on: Callable[[Sequence[Question]], None] = lambda questions: None,
) -> Dataset:
    """The usable questions. It reports the others, and stops the job if too many are bad.

    Those of `dataset.leave_out` are reported too, unless they have been `answered`, and are kept.
    """
    left_out = set(config.dataset.leave_out)
    check_left_out(dataset, left_out)
    key = world.on_main(lambda: _key_of_prompts(config, RunFolder(folder)))
    tried = world.on_main(lambda: _tried_before(RunFolder(folder), key, dataset.questions))
    if new := [q for q in dataset.questions if q.id not in tried and q.id not in left_out]:
        tried |= try_all(new, trial, world)
        if key:
            world.on_main(partial(write_tried, folder, key, tried))
    dataset = _usable(dataset, tried, config.rollout.max_prompt_tokens)
    dataset = list_as_skipped(dataset, left_out.difference(answered))
    if dataset.skipped or (folder / "skipped.jsonl").exists():
        world.on_main(lambda: write_skipped(dataset.skipped, folder))
    report_skipped(dataset)
    remark_on(dataset.questions)
    if objections := list(find_objections(dataset, config.dataset.max_skipped)):
        listed = f"\nEach row is listed in {folder / 'skipped.jsonl'}." * bool(dataset.skipped)
        raise UserError("\n".join(objections) + listed)
    return dataset


def try_questions(
    dataset: Dataset, codec: Codec, max_prompt_tokens: int, world: World = ALONE
) -> tuple[Dataset, dict[str, int]]:
    """Also returns the tokens in each prompt that could be built, by id."""
    tried = try_all(dataset.questions, partial(_count_tokens, codec), world)
    lengths = {key: result for key, result in tried.items() if isinstance(result, int)}
    return _usable(dataset, tried, max_prompt_tokens), lengths


def _count_tokens(codec: Codec, question: Question) -> int:
    return len(codec.prompt(question).ids)


def _key_of_prompts(config: Config, folder: RunFolder) -> str | None:
    if not folder.inputs_file.exists():
        return None
    inputs, model = read_versioned(folder.inputs_file), config.model
    settings = inputs, model.name, model.family, model.max_pixels, config.prompt
    # What a server's name for its model was tried with says nothing of a local one of that name.
    served = "served" * bool(config.task.server.url)
    return hashlib.sha256((ascii(settings) + served).encode()).hexdigest()


def _tried_before(folder: RunFolder, key: str | None, questions: Sequence[Question]) -> Tried:
    if tried := read_tried(folder.path, key) if key else {}:
        return tried
    # The first release kept only this, and a question that became usable would change the order.
    return {**skipped_before(folder, questions).by_trying}


def _usable(dataset: Dataset, tried: Tried, max_prompt_tokens: int) -> Dataset:
    def fault_of(result: int | str) -> str | None:
        if isinstance(result, str):
            return result
        # It is refused, never cut: that would part image tokens from their features.
        if result > max_prompt_tokens:
            return (
                f"its prompt has {result} tokens with its images, "
                f"above rollout.max_prompt_tokens={max_prompt_tokens}"
            )
        return None

    return dataset.without([fault_of(tried.get(question.id, 0)) for question in dataset.questions])


def write_skipped(skipped: Sequence[Skipped], folder: Path) -> None:
    lines = ({"id": row.id, "reason": _explained(row)} for row in skipped)
    write_jsonl(folder / "skipped.jsonl", lines)


def report_skipped(dataset: Dataset) -> None:
    for note in dataset.notes:
        warn(note)
    by_design = Counter((row.source, row.reason) for row in dataset.skipped if not row.is_bad)
    for (source, reason), count in by_design.items():
        say(f"Rows of {source} left out because {reason}: {count}.")
    if bad := [row for row in dataset.skipped if row.is_bad]:
        warn(f"Bad rows left out: {len(bad)}, all listed in skipped.jsonl.{_examples(bad)}")


def warn_of_prompts(codec: Codec, questions: Sequence[Question], model: str) -> None:
    for oddity in *codec.template.oddities(), *find_other_chat(codec.wording, model):
        warn(oddity)
    if codec.wording.row_system and not any(question.system for question in questions):
        warn("prompt.row_system has no effect, since no question has a system turn of its own.")


def find_objections(dataset: Dataset, max_skipped: float) -> Iterator[str]:
    """Each part of a mix is judged alone, or a large one would hide the loss of a small one."""
    if not dataset.train:
        held = f" {len(dataset.validation)} are for validation; train.eval_every=0 holds none out."
        yield f"No question is left.{held * bool(dataset.validation)}{_examples(dataset.skipped)}"
        return
    usable = Counter(question.source for question in dataset.questions)
    for source in dict.fromkeys(row.source for row in dataset.skipped):
        bad = [row for row in dataset.skipped if row.source == source and row.is_bad]
        total = len(bad) + usable[source]
        if bad and len(bad) / total > max_skipped:
            yield (
                f"{len(bad)} of {total} rows of {source} are bad ({len(bad) / total:.1%}), more "
                f"than the {max_skipped:.0%} that dataset.max_skipped={max_skipped} allows. Mend "
                f"them, or go on without them with dataset.max_skipped=1.{_examples(bad[:1])}"
            )


def _examples(skipped: Sequence[Skipped]) -> str:
    return "".join(f"\n  {row.place or row.id}: {row.reason}" for row in skipped[:SKIPS_SHOWN])


def _explained(row: Skipped) -> str:
    return f"{row.place}: {row.reason}" if row.place else row.reason
