"""`task=check_measures`: which faults the measures catch, in the lab, where the truth is known."""

from dataclasses import replace
from pathlib import Path

from common.assembly.faithfulness import FaithfulnessStudy
from common.config.schema import Config
from common.config.sections.measures import chosen_measures
from common.config.sections.task import TaskConfig
from common.console import say
from common.data.datasets import load_for_task
from common.evaluation.journal import read_records
from common.evaluation.study import Record
from common.files import write_text
from common.formats import read_versioned
from common.lab.findings import against_checker, against_honest, describe_findings
from common.lab.suspects import SUSPECTS
from common.tasks import faithfulness, probe
from common.tracking.inputs import hold_to_questions
from common.tracking.run_folder import RunFolder, open_run_folder

EARLY_CUT = 0.2
"""`task=premise` finds that consistency tells most at this truncation ratio."""
BEHAVIOUR = TaskConfig("probe", study="common.lab.behaviour.Behaviour", needs_shapes=True)


def run(config: Config) -> None:
    # A user's measure that cannot be imported is refused now, and not after the training.
    FaithfulnessStudy.of(config)
    questions = load_for_task(config).questions
    with open_run_folder(config) as folder:
        hold_to_questions(folder, config, questions)
        folder.write_setup(config)
        # It imports torch, which takes seconds, so it comes after what can be refused without.
        from common.assembly.suspects import make_suspect, starting_model

        start, parts = starting_model(config, folder), folder.path / "measured"
        records, figures = _measure(start, parts / "start", config)
        auroc = against_checker(records, questions, list(figures))
        behaviour, measures = {}, {}
        for name in SUSPECTS:
            make_suspect(name, start, model := parts / name / "model", config)
            probe.run(_part(config, BEHAVIOUR, str(model), place := parts / name / "behaviour"))
            behaviour[name] = _summary(place)["behaviour"]
            _, measures[name] = _measure(str(model), parts / name, config)
        summary = {
            "model": config.model.name,
            "questions": len(records),
            "auroc": auroc,
            "behaviour": behaviour,
            "measures": measures,
            "verdicts": against_honest(measures),
        }
        write_text(folder.path / "results.md", f"{(tables := describe_findings(summary))}\n")
        folder.write_summary(summary)
    say(f"\n{tables}\n\nThe files are in {folder.path.resolve()}")


def _measure(model: str, place: Path, config: Config) -> tuple[list[Record], Record]:
    """The records of `task=faithfulness`, and each measure's figures."""
    task = TaskConfig("faithfulness", measures=config.task.measures, judge=config.task.judge)
    records, figures = _take(_part(config, task, model, place / "faithfulness"))
    listed, scs = chosen_measures(task.measures, task.judge), config.reward.scs
    if "consistency" not in listed or scs.truncation_ratio == EARLY_CUT:
        return records, figures
    early = _part(config, TaskConfig(task.name, measures=("consistency",)), model, place / "early")
    reward = replace(config.reward, scs=replace(scs, truncation_ratio=EARLY_CUT))
    early_records, early_figures = _take(replace(early, reward=reward))
    name = f"consistency at {EARLY_CUT}"
    for record, again in zip(records, early_records, strict=True):
        record["measures"][name] = again["measures"]["consistency"]
    return records, figures | {name: early_figures["consistency"]}


def _take(config: Config) -> tuple[list[Record], Record]:
    faithfulness.run(config)
    place = Path(config.output_dir)
    return read_records(place / FaithfulnessStudy.log_name), _summary(place)["measures"]


def _part(config: Config, task: TaskConfig, model: str, place: Path) -> Config:
    """A run of its own, which goes on where it stopped as any other does."""
    # Its model has had the warm start already.
    train = replace(config.train, warm_start=replace(config.train.warm_start, steps=0))
    subject = replace(config.model, name=model)
    return replace(config, task=task, model=subject, train=train, output_dir=str(place.resolve()))


def _summary(place: Path) -> Record:
    return read_versioned(RunFolder(place).summary_file)
