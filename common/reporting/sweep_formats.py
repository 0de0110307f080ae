"""A sweep's tables as text: for a terminal, a spreadsheet and a paper."""

import csv
import io
import re
from collections.abc import Sequence

from common.reporting.sweep_notes import describe_table, why_no_interval
from common.reporting.sweep_table import Metric, Row, Table
from common.statistics import Estimate

HEADINGS = ("seeds", "mean", "95% interval", "difference", "95% interval", "verdict")
NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
LATEX_ESCAPES = str.maketrans(
    {sign: f"\\{sign}" for sign in "&%$#_{}"}
    # After the end of a row, LaTeX would read `[` or `*` as an option of `\\`.
    | {sign: f"{{{sign}}}" for sign in "[*-`"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    | dict.fromkeys(map(chr, [*range(32), 127]), " ")
)


def show(value: float, metric: Metric, sign: str = "") -> str:
    if metric.direction:
        return f"{value * metric.scale:{sign}.1f}"
    return f"{value:{sign}.0f}" if abs(value) >= 1000 else f"{value:{sign}.4g}"


def figures(row: Row, metric: Metric) -> list[str]:
    """The cells under HEADINGS, but for the verdict."""

    def cells(estimate: Estimate | None, sign: str) -> list[str]:
        if estimate is None:
            return ["", ""]
        ends = ", ".join(show(end, metric, sign) for end in estimate.interval or ())
        return [show(estimate.mean, metric, sign), ends and f"[{ends}]"]

    seeds = f"{len(row.values)} of {len(row.jobs)}" if row.missing else str(len(row.values))
    return [seeds, *cells(row.mean, ""), *cells(row.difference, "+")]


def as_text(table: Table) -> str:
    lines = [[*table.sweep.keys, *HEADINGS]]
    lines += [
        [*row.setting, *figures(row, table.metric), table.marked_verdict(row)] for row in table.rows
    ]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    sides = "<" * len(table.sweep.keys) + ">>>>><"
    padded = ("  ".join(map("{:{}{}}".format, line, sides, widths)).rstrip() for line in lines)
    return "\n".join([f"{table.metric.title}. {describe_table(table)}", *padded])


def as_csv(tables: Sequence[Table]) -> str:
    sweep, text = tables[0].sweep, io.StringIO()
    lines: list[Sequence[object]] = [
        [
            *("metric", *sweep.keys, "seeds", "mean", "low", "high", "baseline", "pairs"),
            *("difference", "difference_low", "difference_high", "p", "p_holm", "verdict"),
            *("missing", *(f"seed_{seed}" if seed else "value" for seed in sweep.seeds)),
        ]
    ]
    lines += [
        [
            *(table.metric.name, *row.setting, *_numbers(row.mean)),
            None if row.baseline is None else sweep.label(row.baseline),
            *(*_numbers(row.difference), row.p, row.holm_p, table.marked_verdict(row)),
            *(len(row.missing), *map(row.values.get, sweep.seeds)),
        ]
        for table in tables
        for row in table.rows
    ]
    csv.writer(text).writerows(map(_for_spreadsheet, line) for line in lines)
    return text.getvalue()


def _numbers(estimate: Estimate | None) -> tuple[float | None, ...]:
    if estimate is None:
        return 0, None, None, None
    return estimate.count, estimate.mean, *(estimate.interval or (None, None))


def _for_spreadsheet(cell: object) -> object:
    if isinstance(cell, float):
        return f"{cell:.12g}"
    is_formula = isinstance(cell, str) and cell.lstrip().startswith(tuple("=+-@"))
    return f"'{cell}" if is_formula and not NUMBER.fullmatch(str(cell)) else cell


def as_latex(table: Table, notes: Sequence[str]) -> str:
    def line(cells: Sequence[str]) -> str:
        return " & ".join(cells) + r" \\"

    def body(row: Row) -> str:
        seeds, *numbers = figures(row, table.metric)
        maths = [re.sub(r"e([-+]\d+)", r"\\mathrm{e}{\1}", f"${n}$") if n else "" for n in numbers]
        return line([*map(_escape, row.setting), seeds, *maths, table.marked_verdict(row)])

    intervals = "intervals over questions" if table.by_question else "t intervals over seeds"
    caption = f"{table.metric.title}, with 95% {intervals}. {describe_table(table)}"
    if any(why_no_interval(of) for row in table.rows for of in (row.mean, row.difference)):
        caption += " An interval is empty where there is one seed, or where all seeds agree."
    lines = [
        r"% Needs \usepackage{booktabs,graphicx}.",
        *(f"% {' '.join(note.split())}" for note in notes),
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{_escape(caption)}}}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{'l' * len(table.sweep.keys)}rrrrrl}}",
        r"\toprule",
        line([_escape(heading) for heading in (*table.sweep.keys, *HEADINGS)]),
        r"\midrule",
        *map(body, table.rows),
        r"\bottomrule",
        r"\end{tabular}}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def _escape(text: str) -> str:
    return text.translate(LATEX_ESCAPES)
