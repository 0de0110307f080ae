"""The model types that have a shared path."""

import inspect

from common.errors import UserError
from common.importing import import_function
from common.models.family import Family
from common.models.idefics3 import Idefics3
from common.models.internvl import InternVL
from common.models.qwen2_5_vl import Qwen25VL
from common.models.text_only import TextOnly

FAMILIES: dict[str, type[Family]] = {
    "idefics3": Idefics3,
    "internvl": InternVL,
    "qwen2_5_vl": Qwen25VL,
    "llama": TextOnly,
    "qwen2": TextOnly,
}


def users_family(target: str) -> type[Family]:
    found = import_function("model.family", target, kind="class")
    if not (isinstance(found, type) and issubclass(found, Family)):
        raise UserError(f"model.family={target} must be a subclass of faithful_rl.Family.")
    if inspect.isabstract(found):
        missing = ", ".join(sorted(found.__abstractmethods__))
        raise UserError(f"model.family={target} lacks these methods: {missing}.")
    return found
