"""From a multirun's overrides to its jobs, each composed and checked before any starts."""

import itertools
import os
import shlex
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from hydra.core.config_loader import ConfigLoader
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from omegaconf import DictConfig, OmegaConf

from common.config.load import parse_config, warn_of_unread
from common.config.resolvers import slug
from common.errors import UserError
from common.sweeping.plan import Job, Sweep
from common.tracking.run_folder import is_free_to_change

# W&B takes 128 and 64 characters, and a slug that is cut gains nine.
MAX_GROUP, MAX_JOB_TYPE = 119, 55


def plan_sweep(
    loader: ConfigLoader,
    master: DictConfig,
    params: Mapping[str, object],
    baseline: Mapping[str, object],
    arguments: Sequence[str],
) -> Sweep:
    if "LOCAL_RANK" in os.environ:
        raise UserError("A multirun starts its own workers. Run it without torchrun.")
    parser = OverridesParser.create(config_loader=loader)
    of_file = _by_key(parser.parse_overrides([f"{k}={v}" for k, v in params.items()]))
    typed = _by_key(parser.parse_overrides(list(arguments)))
    overrides = of_file | typed
    # One that the user narrows to a single value stays an axis, so that its jobs keep their names.
    axes = [k for k, o in [*of_file.items(), *typed.items()] if o.is_sweep_override()]
    axes = [key for key in dict.fromkeys(axes) if key != "seed"]
    for key in {"sweep", "output_dir"}.intersection(axes):
        raise UserError(f"{overrides[key].input_line} cannot be swept. Give it one value.")

    label = _label(typed, of_file, axes)
    folder = _folder(master, typed, label)
    grid = itertools.product(*(_choices(override) for override in overrides.values()))
    points = [dict(zip(overrides, point, strict=True)) for point in grid]
    jobs = [_plan_job(loader, master, point, axes, folder, label) for point in points]
    warn_of_unread([job.config for job in jobs if job.config], arguments)
    wanted = _by_key(parser.parse_overrides([f"{k}={v}" for k, v in baseline.items()]))
    return Sweep(
        name=master.hydra.runtime.choices.get("sweep"),
        label=label,
        folder=folder,
        command=_command(),
        baseline={key: override.get_value_element_as_str() for key, override in wanted.items()},
        jobs=list({job.folder: job for job in jobs}.values()),
    )


def _by_key(overrides: Sequence[Override]) -> dict[str, Override]:
    return {override.key_or_group: override for override in overrides}


def _choices(override: Override) -> list[str]:
    if not override.is_sweep_override():
        return [str(override.input_line)]
    if not override.is_discrete_sweep():
        raise UserError(f"{override.input_line} is no list of values. Write KEY=A,B or range(A,B).")
    values = list(override.sweep_string_iterator())
    if not values:
        raise UserError(f"{override.input_line} has no value, so the sweep has no job.")
    return [f"{override.get_key_element()}={value}" for value in values]


def _label(
    typed: Mapping[str, Override], of_file: Mapping[str, Override], axes: Sequence[str]
) -> str:
    """Names what the jobs share, so that more seeds or values join the jobs that have run."""
    fixed = [
        str(override.input_line)
        for key, override in typed.items()
        if key not in ("seed", *axes) and not is_free_to_change(key)
    ]
    unnamed = [key for key in axes if not (key in of_file and of_file[key].is_sweep_override())]
    return slug([*fixed, *unnamed], MAX_GROUP)


def _folder(master: DictConfig, typed: Mapping[str, Override], label: str) -> Path:
    parent = Path(master.hydra.sweep.dir).expanduser()
    if any(o.lstrip("+").startswith("hydra.sweep.dir=") for o in master.hydra.overrides.hydra):
        return parent
    return Path(str(master.output_dir)).expanduser() if "output_dir" in typed else parent / label


def _plan_job(
    loader: ConfigLoader,
    master: DictConfig,
    overrides: Mapping[str, str],
    axes: Sequence[str],
    sweep_folder: Path,
    label: str,
) -> Job:
    """A key or choice that does not exist ends the sweep. Values that clash fail their job."""
    composed = loader.load_sweep_config(master, list(overrides.values()))
    HydraConfig.instance().set_config(composed)
    values = {key: overrides[key].partition("=")[2] for key in axes} | {"seed": str(composed.seed)}
    folder = sweep_folder / slug(map("=".join, values.items()))
    job = Job(folder, values, list(overrides.values()))
    settings = OmegaConf.masked_copy(composed, [str(key) for key in composed if key != "hydra"])
    try:
        config = parse_config(settings)
    except UserError as error:
        return replace(job, refusal=str(error))
    logger = config.logger
    if logger.name == "wandb":
        # W&B's charts then average each setting over its seeds.
        setting = slug((overrides[key] for key in axes), MAX_JOB_TYPE)
        logger = replace(logger, group=logger.group or label, job_type=logger.job_type or setting)
    return replace(job, config=replace(config, output_dir=str(folder), logger=logger))


def _command() -> str:
    is_installed_command = not sys.argv[0].endswith(".py")
    return shlex.join(sys.orig_argv[is_installed_command:])
