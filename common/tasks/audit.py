"""`task=audit`: a page on which a person marks unsound reasoning, and the rates of their marks."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path

from common.audit.marks import rate_model, rate_table, read_marks
from common.audit.pictures import Pictures, load_pictures
from common.audit.sample import Evaluation, draw_cases, read_evaluations, shared_cases
from common.config.schema import Config
from common.console import say, warn
from common.errors import UserError
from common.evaluation.tables import markdown_table
from common.files import write_text
from common.formats import FORMAT_VERSION
from common.reporting.own_files import refuse_foreign
from common.reporting.pages import render_page
from common.tracking.run_folder import open_run_folder


def run(config: Config) -> None:
    evaluations = read_evaluations(config.inputs)
    shared = shared_cases(evaluations)
    if not shared and len(evaluations) > 1:
        raise UserError("The two evaluations share no question. Evaluate both on the same dataset.")
    drawn = draw_cases(shared, config.task.questions, config.seed)
    cases = [case for of_benchmark in drawn.values() for case in of_benchmark]
    if not cases:
        raise UserError(
            f"None of the {len(shared)} questions was answered right, so there is nothing to "
            "audit. Evaluate more questions, or another model."
        )
    right = {prediction.id for case in cases for prediction in case if prediction.correct}
    marks = read_marks(Path(config.task.marks).expanduser(), right) if config.task.marks else {}
    rates = {one.label: rate_model(drawn, n, marks) for n, one in enumerate(evaluations)}
    tables = {label: rate_table(of_model) for label, of_model in rates.items()}
    pictures = load_pictures(evaluations[0], [case[0] for case in cases])
    notes = list(_notes(evaluations, len(shared), pictures))
    with open_run_folder(config) as folder:
        refuse_foreign([folder.path / "audit.html"], "choose another output_dir")
        html = render_page(
            "audit.html.jinja",
            evaluations=evaluations,
            drawn=drawn,
            pictures=pictures.by_response,
            marks=marks,
            tables=tables,
            notes=notes,
            export={"format_version": FORMAT_VERSION, "drawn_with": _overrides(config)},
        )
        folder.write_setup(config)
        write_text(folder.path / "audit.html", html)
        folder.write_summary({"models": {label: asdict(one) for label, one in rates.items()}})
    for note in notes:
        warn(note)
    for label, (header, *rows) in tables.items():
        say(f"{label}\n{markdown_table(header, rows)}\n")
    if marks:
        say(f"The rates are in {folder.summary_file.resolve()}")
    if unmarked := len(right) - len(marks):
        say(
            f"Responses left to mark: {unmarked}. Open {(folder.path / 'audit.html').resolve()}\n"
            "Export the marks there, and run this command with task.marks=FILE for the rates."
        )


def _notes(evaluations: Sequence[Evaluation], shared: int, pictures: Pictures) -> Iterator[str]:
    if pictures.may_have_changed:
        yield (
            f"The data has changed since {evaluations[0].folder} was evaluated, so a picture here "
            "may not be the one that the model saw."
        )
    for evaluation in evaluations:
        folder, answered = evaluation.folder, len(evaluation.predictions)
        if not (folder / "summary.json").exists():
            yield f"{folder} is unfinished. The draw will change as it gains answers."
        if answered > shared:
            yield f"{folder} has {answered} questions. The draw is from the {shared} in common."


def _overrides(config: Config) -> str:
    """Those that decide the draw."""
    names = ",".join(map(str, config.inputs))
    given = f"[{names}]" if len(config.inputs) > 1 else names
    return f"input={given} task.questions={config.task.questions} seed={config.seed}"
