"""From Hydra's composed config to a checked `Config`, and to and from config.yaml."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import chdir, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml
from hydra import compose, initialize_config_dir
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from omegaconf import DictConfig, OmegaConf
from pydantic import TypeAdapter, ValidationError

from common.config.checks import find_problems
from common.config.inheriting import inherit
from common.config.keys import SIZES, flatten
from common.config.messages import clear_errors, describe_invalid, list_problems
from common.config.resolvers import register_resolvers
from common.config.schema import Config
from common.config.sections.reward import as_released
from common.config.unread import describe_unread
from common.console import warn
from common.errors import UserError
from common.formats import DamagedFile

CONF_FOLDER = Path(__file__).resolve().parents[2] / "conf"

register_resolvers()
_SCHEMA = TypeAdapter(Config)
Check = Callable[[Config], Iterable[str]]


def compose_config(overrides: Sequence[str] = (), check: Check = find_problems) -> Config:
    """The config that the command line would run with these overrides."""
    with _apart_from_other_hydra():
        # By its path, since many users of Hydra have a `conf` of their own.
        with initialize_config_dir(str(CONF_FOLDER), job_name="app", version_base="1.3"):
            composed = compose("config", as_released(overrides), return_hydra_config=True)
        HydraConfig.instance().set_config(composed)
        settings = OmegaConf.masked_copy(composed, [str(k) for k in composed if k != "hydra"])
        return parse_config(settings, check)


def first_sweep(overrides: Sequence[str]) -> str | None:
    """The first override that asks for several jobs."""
    parsed = OverridesParser.create().parse_overrides(list(overrides))
    sweeps = (one for one in parsed if one.is_sweep_override() or one.key_or_group == "sweep")
    return next((one.input_line for one in sweeps if one.input_line != "sweep=null"), None)


@contextmanager
def _apart_from_other_hydra() -> Iterator[None]:
    """The caller may be a Hydra program itself."""
    composer, job = GlobalHydra.instance().hydra, HydraConfig.instance().cfg
    GlobalHydra.instance().clear()
    try:
        yield
    finally:
        GlobalHydra.instance().hydra = composer
        if composer is not None:
            HydraConfig.instance().cfg = job


@contextmanager
def job_scope() -> Iterator[None]:
    # hydra.job.chdir must not change what the user's relative paths mean.
    with clear_errors(), chdir(HydraConfig.get().runtime.cwd):
        yield


def parse_config(composed: DictConfig, check: Check = find_problems) -> Config:
    config = _typed(OmegaConf.to_container(composed, resolve=True, throw_on_missing=True))
    if config.task.name == "faithfulness" and len(config.inputs) == 1:
        config = _as_its_run(config)
    if problems := list(check(config)):
        raise UserError(list_problems(problems))
    # A null leaves an option to the template, which can tell that from being given None.
    options = {k: v for k, v in config.prompt.template_options.items() if v is not None}
    prompt = replace(config.prompt, template_options=options)
    return replace(config, prompt=prompt, fitted=_unset_sizes(composed))


def warn_of_unread(configs: Sequence[Config], overrides: Sequence[str]) -> None:
    # torchrun starts the command once for each worker.
    if os.environ.get("RANK", "0") == "0":
        for sentence in describe_unread(configs, overrides):
            warn(sentence)


def typed_overrides() -> list[str]:
    typed: Any = OmegaConf.to_container(HydraConfig.get().overrides.task, resolve=False)
    return list(typed)


def _as_its_run(config: Config) -> Config:
    (run,) = config.inputs
    if not (run / "config.yaml").is_file() or (run / "config.json").is_file():
        raise UserError(
            f"input={run} is not the output_dir of a training run. To measure one model, give "
            "model.name in place of input."
        )
    return inherit(config, run, read_config(run / "config.yaml"), typed_overrides())


def _unset_sizes(composed: DictConfig) -> tuple[str, ...]:
    written: Any = OmegaConf.to_container(composed, resolve=False)
    sizes = {key: value for key, value in flatten(written) if key in SIZES}
    return tuple(
        key
        for key, value in sizes.items()
        if value is None or str(value).startswith("${unless_fitted:")
    )


def config_to_yaml(config: Config) -> str:
    return yaml.safe_dump(_SCHEMA.dump_python(config, mode="json"), sort_keys=False)


def read_config(path: Path) -> Config:
    """A run's config.yaml. The files that it names need not exist any more."""
    try:
        return _typed(yaml.safe_load(path.read_bytes()))
    except (OSError, ValueError, yaml.YAMLError, UserError) as error:
        raise DamagedFile(f"{path} is damaged or not ours: {error}") from None


def _typed(settings: object) -> Config:
    try:
        return _SCHEMA.validate_python(settings)
    except ValidationError as error:
        raise UserError(describe_invalid(error)) from None
