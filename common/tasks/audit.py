"""`task=audit`: a page on which a person marks unsound reasoning, and the rates of their marks."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from common.audit.findings import Findings, Table
from common.audit.marks import read_marks
from common.audit.pictures import Pictures, load_pictures
from common.audit.sample import (
    Case,
    Evaluation,
    draw_cases,
    read_evaluations,
    shared_cases,
    shuffle_sides,
)
from common.audit.verdicts import ask_judge, stored_verdicts
from common.config.schema import Config
from common.config.sections.task import TaskConfig
from common.console import say, warn
from common.errors import UserError
from common.evaluation.tables import markdown_table
from common.files import write_jsonl, write_text
from common.formats import FORMAT_VERSION
from common.reporting.own_files import refuse_foreign
from common.reporting.pages import render_page
from common.tracking.run_folder import RunFolder, open_run_folder


def run(config: Config) -> None:
    task, evaluations = config.task, read_evaluations(config.inputs)
    shared = shared_cases(evaluations)
    drawn = _draw(shared, len(evaluations), config)
    cases = [case for of_benchmark in drawn.values() for case in of_benchmark]
    right = {prediction.id for case in cases for prediction in case if prediction.correct}
    marks, other_marks = _read_both_marks(task, right)
    verdicts = [None if task.judge.url else stored_verdicts(one) for one in evaluations]
    findings = Findings(evaluations, drawn, marks, other_marks, verdicts)
    shown = shuffle_sides(drawn, config.seed) if task.blind else drawn
    pictures = load_pictures(evaluations[0], [case[0] for some in shown.values() for case in some])
    notes = list(dict.fromkeys(_notes(evaluations, len(shared), pictures, task.blind)))
    with open_run_folder(config) as folder:
        refuse_foreign([folder.path / "audit.html"], "choose another output_dir")
        folder.write_setup(config)
        # Before the judge is asked, so that its failure costs none of this.
        _write(findings, shown, pictures, notes, config, folder)
        for note in notes:
            warn(note)
        _say_tables(findings.tables_of_marks(), task)
        _say_what_is_next(len(right) - len(marks), task, folder)
        if task.judge.url:
            try:
                asked = ask_judge(task.judge, shown, pictures, folder.path)
            except UserError as error:
                kept = f"The page and all that needs no judge are in {folder.path.resolve()}"
                error.outcome = "\n".join(filter(None, [error.outcome, kept]))
                raise
            findings = replace(findings, verdicts=[asked] * len(evaluations))
            _write(findings, shown, pictures, notes, config, folder)
        _say_tables(findings.tables_of_judge(), task)


def _draw(shared: Sequence[Case], models: int, config: Config) -> dict[str, list[Case]]:
    if not shared and models > 1:
        raise UserError("The two evaluations share no question. Evaluate both on the same dataset.")
    drawn = draw_cases(shared, config.task.questions, config.seed)
    if not any(drawn.values()):
        raise UserError(
            f"None of the {len(shared)} questions was answered right, so there is nothing to "
            "audit. Evaluate more questions, or another model."
        )
    return drawn


def _read_both_marks(
    task: TaskConfig, right: Collection[str]
) -> tuple[dict[str, str], dict[str, str]]:
    if not task.marks:
        if task.other_marks:
            raise UserError(
                f"task.other_marks={task.other_marks} has nothing to be compared with. "
                "Give the first marker's file as task.marks."
            )
        return {}, {}
    path = Path(task.marks).expanduser()
    marks = read_marks(path, right)
    if not task.other_marks:
        return marks, {}
    other = Path(task.other_marks).expanduser()
    if other.resolve() == path.resolve():
        raise UserError(
            f"task.other_marks={task.other_marks} is the file of task.marks. "
            "Give the file that a second marker exported."
        )
    return marks, read_marks(other, right, "task.other_marks")


def _is_hidden(task: TaskConfig) -> bool:
    """Whether the rates are, since even a model's count of right answers says something."""
    return task.blind and not task.marks


def _write(
    findings: Findings,
    shown: Mapping[str, Sequence[Case]],
    pictures: Pictures,
    notes: Sequence[str],
    config: Config,
    folder: RunFolder,
) -> None:
    blind, marks = config.task.blind, findings.marks
    tables = [*(findings.tables_of_marks() if marks else []), *findings.tables_of_judge()]
    is_marked = all(one.overall.marked == one.overall.drawn for one in findings.rates.values())
    html = render_page(
        "audit.html.jinja",
        labels=None if blind else list(findings.rates),
        drawn=shown,
        pictures=pictures.by_response,
        marks=marks,
        tables=[] if _is_hidden(config.task) else tables,
        shows_rates=is_marked if blind else bool(marks),
        notes=notes,
        export={"format_version": FORMAT_VERSION, "drawn_with": _overrides(config)},
    )
    write_text(folder.path / "audit.html", html)
    write_jsonl(folder.path / "drawn.jsonl", findings.lines(shown))
    folder.write_summary(findings.summary())


def _say_tables(tables: Sequence[Table], task: TaskConfig) -> None:
    for table in [] if _is_hidden(task) else tables:
        header, *rows = table.rows
        say("\n".join([table.caption, markdown_table(header, rows), *table.remarks, ""]))


def _say_what_is_next(unmarked: int, task: TaskConfig, folder: RunFolder) -> None:
    if task.marks:
        say(f"The rates are in {folder.summary_file.resolve()}")
    if unmarked:
        say(
            f"Responses left to mark: {unmarked}. Open {(folder.path / 'audit.html').resolve()}\n"
            "Export the marks there, and run this command with task.marks=FILE for the rates."
        )
    if unmarked and task.blind:
        say("Give the marker that page alone. The other files in its folder name the models.")


def _notes(
    evaluations: Sequence[Evaluation], shared: int, pictures: Pictures, blind: bool
) -> Iterator[str]:
    if pictures.may_have_changed:
        yield (
            f"The data has changed since {'a model' if blind else evaluations[0].folder} was "
            "evaluated, so a picture here may not be the one that the model saw."
        )
    for evaluation in evaluations:
        name = "An evaluation" if blind else evaluation.folder
        if not (evaluation.folder / "summary.json").exists():
            yield f"{name} is unfinished. The draw will change as it gains answers."
        if (answered := len(evaluation.predictions)) > shared:
            yield f"{name} has {answered} questions. The draw is from the {shared} in common."


def _overrides(config: Config) -> str:
    """Those that decide the draw, less the folders if it is blind."""
    names = ",".join(map(str, config.inputs))
    given = f"[{names}]" if len(config.inputs) > 1 else names
    source = "task.blind=true" if config.task.blind else f"input={given}"
    return f"{source} task.questions={config.task.questions} seed={config.seed}"
