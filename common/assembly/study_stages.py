"""What every study goes through, whoever answers: a batch at a time, so that it can go on."""

import signal
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import fmean

from common.assembly.leaving_out import settle_left_out
from common.config.schema import Config
from common.console import progress, say, warn
from common.data.datasets import Dataset
from common.data.question import Question
from common.errors import Stopped, UserError
from common.evaluation.journal import append_records, keep_whole_questions, read_records
from common.evaluation.study import Record, Reviewing, Study, Surveying
from common.files import write_jsonl, write_text
from common.parallel.signals import StopRequest
from common.parallel.world import World
from common.tracking.run_folder import RunFolder

MANY_CUT_OFF = 0.05

Screen = Callable[[Config, Collection[str]], Dataset]
"""Given the ids that have their answers, it returns the usable questions."""


@dataclass(frozen=True)
class Agenda:
    study: Study
    config: Config
    questions: Sequence[Question]
    done: int
    skipped: int
    log: Path

    def batches(self, size: int) -> list[Sequence[Question]]:
        return [self.questions[n : n + size] for n in range(self.done, len(self.questions), size)]


def take_up(
    study: Study, config: Config, folder: RunFolder, world: World, screen: Screen
) -> Agenda:
    """Finds the questions to ask, and how many of them the folder has already."""
    log = folder.path / study.log_name
    answered = world.on_main(lambda: {str(line.get("question_id")) for line in read_records(log)})
    config = world.on_main(partial(settle_left_out, config, folder.path, answered))
    world.on_main(lambda: folder.write_setup(config))
    dataset = screen(config, answered)
    left_out = set(config.dataset.leave_out) - answered
    questions = [question for question in dataset.questions if question.id not in left_out]
    study = study.among(questions) if isinstance(study, Surveying) else study
    counts = map(study.count_records, questions)
    done = world.on_main(lambda: keep_whole_questions(log, questions, counts))
    return Agenda(study, config, questions, done, len(dataset.skipped), log)


def announce(agenda: Agenda, place: str) -> None:
    config = agenda.config
    say(
        f"Asking {config.model.name} {place}: {len(agenda.questions)} questions of "
        f"{config.dataset.name}, with responses of up to {config.rollout.max_new_tokens} tokens."
    )
    if agenda.done:
        say(f"Questions that are done already: {agenda.done}.")


def ask_in_batches(
    agenda: Agenda,
    batches: Iterable[Sequence[Question]],
    measure: Callable[[Sequence[Question]], list[list[Record]]],
    world: World,
    stop: StopRequest,
) -> None:
    done = agenda.done
    with progress("questions", len(agenda.questions), done) as bar:
        for batch in batches:
            try:
                measured = measure(batch)
            except UserError as error:
                error.outcome = f"Questions that are done and saved: {done}."
                raise
            records = [record for of_question in measured for record in of_question]
            world.on_main(partial(append_records, agenda.log, records))
            done += len(measured)
            bar.update(len(measured))
            if signal_number := max(world.gather(stop.signal_number)):
                message = f"Stopped after {done} questions. The same command goes on."
                raise Stopped(message, signal_number)


@contextmanager
def asking_a_server() -> Iterator[None]:
    """No signal waits for a safe point, since each reply is saved as it arrives."""
    try:
        yield
    except Stopped:
        raise
    except KeyboardInterrupt:
        message = "\nStopped. The replies so far are saved, and the same command asks for the rest."
        raise Stopped(message, signal.SIGINT) from None


def conclude(agenda: Agenda, folder: RunFolder) -> None:
    study, config, records = agenda.study, agenda.config, read_records(agenda.log)
    if isinstance(study, Reviewing):
        with asking_a_server():
            records = study.review(records, folder.path)
        write_jsonl(agenda.log, records)
    summary = {"model": config.model.name, "skipped": agenda.skipped, **study.summarize(records)}
    tables = study.report(summary, folder.path)
    write_text(folder.path / "results.md", f"{tables}\n")
    folder.write_summary(summary)
    say(f"\n{tables}\n")
    if (cut_off := fmean(record["cut_off"] for record in records)) > MANY_CUT_OFF:
        warn(
            f"{cut_off:.0%} of the responses were cut off at "
            f"rollout.max_new_tokens={config.rollout.max_new_tokens}."
        )
    say(f"The files are in {folder.path.resolve()}")
