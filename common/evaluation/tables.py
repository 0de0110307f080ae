"""Tables that read well both in a terminal and as Markdown."""

import re
from collections.abc import Sequence

_MARKUP = re.compile(r"[\\|<\[*`&]")


def markdown_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """The first column holds names, and the others figures."""
    lines = [[_MARKUP.sub(r"\\\g<0>", " ".join(c.split())) for c in row] for row in [header, *rows]]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * widths[0], *(":".rjust(width, "-") for width in widths[1:])])
    sides = "<" + ">" * len(header)
    return "\n".join(f"| {' | '.join(map('{:{}{}}'.format, c, sides, widths))} |" for c in lines)
