"""HTML pages that hold all that they need, and in which the users' text stays text."""

import base64
import hashlib
import operator
import re
from itertools import takewhile
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from common.reporting.own_files import BLANK_SEAL, seal


def render_page(template_name: str, **context: object) -> str:
    """Fills a template that extends `base.html.jinja`."""
    html = _ENVIRONMENT.get_template(template_name).render(context, blank_seal=BLANK_SEAL)
    # JSON can hold half of a surrogate pair, and a UTF-8 file cannot.
    return seal(html.encode(errors="replace")).decode()


def data_uri(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def _script_hash(code: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(code.encode()).digest()).decode()


def _changed_words(text: str, other: str) -> tuple[str, str, str]:
    """The text in three parts, of which the middle one has the words that the other lacks."""
    own, others = (re.findall(r"\w+|\W", one) for one in (text, other))

    def alike(left: list[str], right: list[str]) -> int:
        return sum(takewhile(bool, map(operator.eq, left, right)))

    start = alike(own, others)
    end = len(own) - alike(own[start:][::-1], others[start:][::-1])
    return "".join(own[:start]), "".join(own[start:end]), "".join(own[end:])


_ENVIRONMENT = Environment(
    loader=FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_ENVIRONMENT.filters["script_hash"] = _script_hash
_ENVIRONMENT.filters["changed_words"] = _changed_words
