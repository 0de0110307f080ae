"""The report of a sweep: report.html, report.csv, report.tex, figures/ and a printed table."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from matplotlib.figure import Figure

from common.config.resolvers import slug
from common.console import say, warn
from common.plots import pdf_bytes, svg_text
from common.reporting.own_files import BLANK_SEAL, seal, write_report
from common.reporting.pages import data_uri, render_page
from common.reporting.run_curves import MOST_POINTS
from common.reporting.sweep_baseline import pair_settings
from common.reporting.sweep_curves import draw_training
from common.reporting.sweep_formats import HEADINGS, as_csv, as_latex, as_text, figures, show
from common.reporting.sweep_jobs import Job, read_sweep
from common.reporting.sweep_notes import cautions, describe_table, notes_on_all, why_no_interval
from common.reporting.sweep_plots import draw_plots
from common.reporting.sweep_table import Table, build_table, choose_metrics, correct_together


@dataclass(frozen=True)
class _Picture:
    caption: str
    stem: str
    """Its files' path from the page, without the suffix."""
    svg: bytes
    pdf: bytes

    @property
    def uri(self) -> str:
        return data_uri("image/svg+xml", self.svg)


def write_sweep_report(
    sweep_folder: Path,
    metric: str | None = None,
    baseline: str | None = None,
    output_dir: Path | None = None,
) -> Path:
    """Prints the tables, writes the files, and returns the page's path."""
    output_dir = output_dir or sweep_folder
    sweep = read_sweep(sweep_folder)
    metrics = choose_metrics(sweep, metric)
    tables = correct_together(
        [build_table(sweep, one, pair_settings(sweep, baseline, one.name)) for one in metrics]
    )
    sweep.notes.extend(notes_on_all(tables) if metric is None else ())
    for table in tables:
        say(f"\n{as_text(table)}\n")
        for caution in cautions(table):
            warn(caution)
    for note in sweep.notes:
        warn(note)
    plots = [_render(draw_plots(table)) for table in tables]
    curves = _render(draw_training(sweep, metrics))
    files: dict[str, bytes] = {}
    for picture in (picture for some in (*plots, curves) for picture in some):
        files |= {f"{picture.stem}.svg": picture.svg, f"{picture.stem}.pdf": picture.pdf}
    beside = "report.csv, report.tex and figures/" if files else "report.csv and report.tex"
    latex = "\n".join([f"% {BLANK_SEAL}", *(as_latex(t, cautions(t)) for t in tables)])
    files["report.csv"] = as_csv(tables).encode(errors="replace")
    files["report.tex"] = seal(latex.encode(errors="replace"))
    files["report.html"] = _page(tables, plots, curves, output_dir).encode()
    write_report({output_dir / name: content for name, content in files.items()}, sweep_folder)
    page = output_dir / "report.html"
    say(f"The report is {page.resolve()}, with {beside} beside it.")
    return page


def _render(plots: Mapping[str, Figure]) -> list[_Picture]:
    pictures = []
    for caption, figure in plots.items():
        stem = f"figures/{slug([str(figure.get_label()).replace('/', '-')])}"
        svg = seal(svg_text(figure, BLANK_SEAL).encode())
        pictures.append(_Picture(caption, stem, svg, seal(pdf_bytes(figure, BLANK_SEAL))))
    return pictures


def _page(
    tables: Sequence[Table],
    plots: Sequence[Sequence[_Picture]],
    curves: Sequence[_Picture],
    output_dir: Path,
) -> str:
    def link(job: Job) -> str | None:
        page = job.folder / "report.html"
        if not page.is_file():
            return None
        return quote(os.fsencode(os.path.relpath(page.resolve(), output_dir.resolve())))

    sections = [
        {"table": table, "about": describe_table(table), "cautions": cautions(table), "plots": of}
        for table, of in zip(tables, plots, strict=True)
    ]
    return render_page(
        "sweep.html.jinja",
        sweep=tables[0].sweep,
        sections=sections,
        curves=curves,
        most_points=MOST_POINTS,
        headings=HEADINGS,
        figures=figures,
        why_no_interval=why_no_interval,
        show=show,
        link=link,
    )
