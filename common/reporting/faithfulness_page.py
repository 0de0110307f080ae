"""The report.html of one model's `task=faithfulness`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from common.errors import UserError
from common.evaluation.columns import most_asked
from common.evaluation.study import Record
from common.faithfulness.figures import remarks_on, worst_cases
from common.reporting.answered import read_answered
from common.reporting.own_files import write_report
from common.reporting.pages import render_page
from common.reporting.run_rollouts import embed_images


def write_faithfulness_page(
    summary: Mapping[str, Any],
    records: Sequence[Record],
    folder: Path,
    output_dir: Path | None = None,
) -> Path:
    """A record's `images`, if it has any, are thumbnails in `folder`."""
    benchmarks, columns = summary.get("benchmarks", {}), summary.get("by", {})
    html = render_page(
        "faithfulness.html.jinja",
        model=summary.get("model", folder.resolve().name),
        summary=summary,
        breakdowns=[
            *[("benchmark", benchmarks.items(), "")] * (len(benchmarks) > 1),
            *((column, *most_asked(column, groups)) for column, groups in columns.items()),
        ],
        worst={
            name: [(line, embed_images(folder, line)) for line in worst_cases(records, name)]
            for name in summary["measures"]
        },
        cut_off=sum(line["cut_off"] for line in records),
        remarks_on=remarks_on,
    )
    page = (output_dir or folder) / "report.html"
    write_report({page: html.encode()}, folder)
    return page


def redraw_faithfulness_page(folder: Path, output_dir: Path) -> Path:
    answered = read_answered(folder)
    if not answered.summary:
        raise UserError(f"{folder} has not finished. Run its command again, and it goes on.")
    return write_faithfulness_page(answered.summary, answered.records, folder, output_dir)
