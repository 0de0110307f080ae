"""Makes the files of sweeps/ the choices of `sweep=`."""

from collections.abc import Sequence
from importlib.resources import files

import yaml
from hydra.core.config_store import ConfigStore

from common.errors import UserError


def register_sweeps() -> None:
    for file in files("sweeps").iterdir():
        name, _, suffix = file.name.rpartition(".")
        if suffix != "yaml" or name.startswith("."):
            continue
        try:
            node = yaml.safe_load(file.read_bytes())
        except yaml.YAMLError as error:
            raise UserError(f"{file} cannot be read as YAML: {error}") from None
        if not isinstance(node, dict | None):
            raise UserError(f"{file} must hold keys, as the other sweeps do.")
        ConfigStore.instance().store(name, node or {}, group="sweep", package="_global_")


def implies_multirun(arguments: Sequence[str]) -> bool:
    """Hydra learns that from the sweep's file, but not if another override has a fault.

    It would then blame `seed=0,1` for the lack of -m, and not name the fault.
    """
    has_flag = any(argument.startswith("-") for argument in arguments)
    return not has_flag and any(a.startswith("sweep=") and a != "sweep=null" for a in arguments)
