"""What a server is asked, and what it replies."""

import base64
import hashlib
import io
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from PIL.Image import Image

from common.data.images import ImageSource


@dataclass(frozen=True)
class Chat:
    about: str
    """The question's id, for messages."""
    text: str
    images: Sequence[ImageSource]
    settings: Mapping[str, object]
    """How to sample, by the protocol's names, such as `max_tokens`."""
    system: str | None = None
    is_dispensable: bool = False
    """No figure is skewed without its reply, so a crash on it alone counts as a refusal."""


@dataclass(frozen=True)
class Reply:
    text: str = ""
    thinking: str = ""
    """What the server has split off from a thinking model's text."""
    tokens: int | None = None
    """None where the server does not count them."""
    cut_off: bool = False
    refusal: str = ""
    """The server's reason, if it takes other requests and not this one."""

    @property
    def whole_text(self) -> str:
        """As the model wrote it."""
        if not self.thinking:
            return self.text
        closes = "" if self.cut_off and not self.text else "</think>"
        return f"<think>{self.thinking}{closes}{self.text}"


def messages_of(
    chat: Chat, images: Sequence[Image], spell: Callable[[Image], str]
) -> list[dict[str, Any]]:
    """The images come before the text, as they do for a local model."""
    shown = [{"type": "image_url", "image_url": {"url": spell(image)}} for image in images]
    content = [*shown, {"type": "text", "text": chat.text}] if shown else chat.text
    system = [] if chat.system is None else [{"role": "system", "content": chat.system}]
    return [*system, {"role": "user", "content": content}]


def data_url(image: Image) -> str:
    file = io.BytesIO()
    image.save(file, "PNG")
    return f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"


def digest_request(model: str, chat: Chat, images: Sequence[Image]) -> str:
    """Of pixels, since another release of Pillow may compress them otherwise."""

    def pixels(image: Image) -> str:
        return f"{image.size} {hashlib.sha256(image.tobytes()).hexdigest()}"

    request = [model, messages_of(chat, images, pixels), dict(chat.settings)]
    return hashlib.sha256(json.dumps(request, sort_keys=True).encode()).hexdigest()


def read_completion(body: Any) -> Reply | None:
    """None for JSON of any other shape, and for a reply that the server broke off."""
    try:
        choice = body["choices"][0]
        if choice.get("finish_reason") == "content_filter":
            return Reply(refusal="Its content filter held back the reply.")
        if choice.get("finish_reason") in ("abort", "error"):
            return None
        message = choice["message"]
        if refusal := message.get("refusal"):
            return Reply(refusal=_text_of(refusal))
        thinking = message.get("reasoning_content") or message.get("reasoning")
        tokens = (body.get("usage") or {}).get("completion_tokens")
        return Reply(
            _text_of(message.get("content")),
            _text_of(thinking) if isinstance(thinking, str) else "",
            tokens if isinstance(tokens, int) else None,
            choice.get("finish_reason") == "length",
        )
    except (AttributeError, LookupError, TypeError):
        return None


def _text_of(content: Any) -> str:
    if isinstance(content, list):
        content = "".join(part["text"] for part in content if part["type"] == "text")
    # JSON can spell half a character, which could then be neither sent to a judge nor shown.
    return "" if content is None else str.encode(content, errors="replace").decode()
