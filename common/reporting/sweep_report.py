"""The report of a sweep: report.html, report.csv, report.tex and a table in the terminal."""

import os
from pathlib import Path
from urllib.parse import quote

from common.console import say, warn
from common.files import write_bytes
from common.plots import svg_uri
from common.reporting.pages import render_page
from common.reporting.sweep_baseline import pair_settings
from common.reporting.sweep_formats import HEADINGS, as_csv, as_latex, as_text, figures, show
from common.reporting.sweep_jobs import Job, read_sweep
from common.reporting.sweep_notes import cautions, describe_baseline
from common.reporting.sweep_plots import draw_plots
from common.reporting.sweep_table import Table, build_table, choose_metrics


def write_sweep_report(
    sweep_folder: Path,
    metric: str | None = None,
    baseline: str | None = None,
    output_dir: Path | None = None,
) -> Path:
    """Prints the tables, writes the three files, and returns the page's path."""
    output_dir = output_dir or sweep_folder
    sweep = read_sweep(sweep_folder)
    baselines = pair_settings(sweep, baseline)
    tables = [build_table(sweep, each, baselines) for each in choose_metrics(sweep, metric)]
    for table in tables:
        say(f"\n{as_text(table)}\n")
        for caution in cautions(table):
            warn(caution)
    for note in sweep.notes:
        warn(note)
    files = {
        "report.html": _page(tables, output_dir),
        "report.csv": as_csv(tables),
        "report.tex": "\n".join(as_latex(table, cautions(table)) for table in tables),
    }
    output_dir.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        write_bytes(output_dir / name, text.encode(errors="replace"))
    page = output_dir / "report.html"
    say(f"The report is {page.resolve()}, with report.csv and report.tex beside it.")
    return page


def _page(tables: list[Table], output_dir: Path) -> str:
    def link(job: Job) -> str | None:
        page = job.folder / "report.html"
        if not page.is_file():
            return None
        return quote(os.fsencode(os.path.relpath(page.resolve(), output_dir.resolve())))

    sections = [
        {
            "table": table,
            "baseline": describe_baseline(table),
            "cautions": cautions(table),
            "plots": {caption: svg_uri(plot) for caption, plot in draw_plots(table).items()},
        }
        for table in tables
    ]
    helpers = {"headings": HEADINGS, "figures": figures, "show": show, "link": link}
    return render_page("sweep.html.jinja", sweep=tables[0].sweep, sections=sections, **helpers)
