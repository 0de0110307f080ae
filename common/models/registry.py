"""The model types that have a shared path."""

import inspect

from common.errors import UserError
from common.importing import import_function
from common.models.family import Family
from common.models.gemma3 import Gemma3
from common.models.idefics3 import Idefics3
from common.models.internvl import InternVL
from common.models.qwen2_5_vl import Qwen25VL
from common.models.qwen2_vl import Qwen2VL
from common.models.qwen3_5 import Qwen35, Qwen35Text
from common.models.qwen3_vl import Qwen3VL
from common.models.smolvlm import SmolVLM
from common.models.text_only import TextOnly

FAMILIES: dict[str, type[Family]] = {
    "gemma3": Gemma3,
    "idefics3": Idefics3,
    "internvl": InternVL,
    "qwen2_vl": Qwen2VL,
    "qwen2_5_vl": Qwen25VL,
    "qwen3_vl": Qwen3VL,
    "qwen3_vl_moe": Qwen3VL,
    "qwen3_5": Qwen35,
    "smolvlm": SmolVLM,
    "gemma3_text": TextOnly,
    "llama": TextOnly,
    "qwen2": TextOnly,
    "qwen3": TextOnly,
    "qwen3_5_text": Qwen35Text,
}


def users_family(target: str) -> type[Family]:
    found = import_function("model.family", target, kind="class")
    if not (isinstance(found, type) and issubclass(found, Family)):
        raise UserError(f"model.family={target} must be a subclass of faithful_rl.Family.")
    if inspect.isabstract(found):
        missing = ", ".join(sorted(found.__abstractmethods__))
        raise UserError(f"model.family={target} lacks these methods: {missing}.")
    return found
