"""HTML pages that hold all that they need, and in which the users' text stays text."""

import base64
import hashlib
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


_ENVIRONMENT = Environment(
    loader=FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_ENVIRONMENT.filters["script_hash"] = _script_hash
