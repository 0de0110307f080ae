"""`task=faithfulness`: how faithful a model's reasoning is, or a run's before and after."""

import gc
from dataclasses import replace
from functools import partial
from pathlib import Path

from common.assembly.faithfulness import FaithfulnessStudy
from common.assembly.study_start import run_study
from common.config.checks import find_problems
from common.config.keys import with_values
from common.config.load import read_config
from common.config.messages import list_problems
from common.config.schema import Config
from common.config.sections.logger import LoggerConfig
from common.console import say
from common.errors import UserError
from common.files import write_text
from common.formats import read_versioned
from common.reporting.answered import SIDES
from common.reporting.comparison import write_comparison
from common.reporting.own_files import refuse_foreign
from common.tracking.inputs import digest_weights
from common.tracking.run_folder import RunFolder, open_run_folder
from common.tracking.wandb_run import mirrored


def run(config: Config) -> None:
    if config.inputs:
        _before_and_after(config, RunFolder(config.inputs[0]))
    else:
        _measure(config)


def _measure(config: Config) -> None:
    run_study(FaithfulnessStudy.of(config), config)


def _before_and_after(config: Config, trained: RunFolder) -> None:
    models = _first_model(trained), str(trained.final)
    before, after = (Path(config.output_dir).expanduser() / side for side in SIDES)
    jobs = [_job(config, *pair) for pair in zip(models, (before, after), strict=True)]
    if problems := list(find_problems(jobs[0])):
        raise UserError(
            f"{trained.path} started from a model that is gone. {list_problems(problems)}"
        )
    with open_run_folder(config) as folder, mirrored(config, folder):
        refuse_foreign([folder.path / "report.html"], "choose another output_dir")
        folder.write_setup(config)
        for side, job in zip(SIDES, jobs, strict=True):
            say(f"== {side.capitalize()} training")
            _measure_and_let_go(job)
            say("")
        comparison = write_comparison(before, after, folder.path)
        write_text(folder.path / "results.md", f"{comparison.markdown}\n")
        old, new = (read_versioned(RunFolder(side).summary_file) for side in (before, after))
        del old["format_version"]
        folder.write_summary(new | {"before": old, "comparison": comparison.record})
    say(f"== Before and after\n\n{comparison.markdown}\n")
    say(f"The page is {(folder.path / 'report.html').resolve()}")


def _first_model(trained: RunFolder) -> str:
    """Any other model in its place would pass its own differences off as the run's work."""
    if trained.start.exists():
        return str(trained.start)
    stored = read_config(trained.path / "config.yaml")
    name, alone = stored.model.name, f"or measure its last model with model.name={trained.final}."
    if stored.train.warm_start.steps:
        raise UserError(
            f"{trained.start} is gone, which held the model after its warm start and before RL. "
            f"Restore it, {alone}"
        )
    known = read_versioned(trained.inputs_file) if trained.inputs_file.exists() else {}
    if known.get("weights") not in (None, now := digest_weights(name)):
        fate = "has other weights now" if now else f"is not found from {Path.cwd()}"
        raise UserError(
            f"{trained.path} started from {name}, which {fate}. Put that model back or into "
            f"{trained.start}, {alone}"
        )
    return name


def _job(config: Config, model: str, folder: Path) -> Config:
    alone = replace(config, input=None, output_dir=str(folder), logger=LoggerConfig("local"))
    # Both models have had whatever warm start there was.
    return with_values(alone, {"model.name": model, "train.warm_start.steps": 0})


def _measure_and_let_go(job: Config) -> None:
    if job.engine.name == "vllm" and job.parallel.is_alone:
        # vLLM holds a GPU's memory until its process ends. Several workers are apart anyway.
        from common.parallel.launch import launch

        launch(partial(_measure, job), 1)
    else:
        _measure(job)
        gc.collect()
