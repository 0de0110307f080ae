"""The model that is measured, and the engine that asks it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from common.assembly.engines import build_engine
from common.config.load import read_config
from common.config.schema import Config
from common.data.question import Question
from common.errors import UserError
from common.formats import ADAPTER_FILE
from common.models.codec import Codec
from common.models.loading import load_policy, model_source
from common.models.lora import add_lora, load_adapter
from common.models.precision import place_weights
from common.parallel.world import World
from common.sampling.sampler import Engine
from common.tracking.inputs import changed_inputs, digest_weights
from common.tracking.run_folder import RunFolder


@contextmanager
def subject_source(config: Config) -> Iterator[str]:
    """Where the whole weights are. For a LoRA checkpoint, that is where its run started."""
    name = config.model.name
    if trained := _adapter_run(name):
        run = RunFolder(Path(name).expanduser().resolve().parents[1])
        name = trained.model.name
        if run.start.exists():
            name = str(run.start)
        elif changed_inputs(run, {"weights": digest_weights(name)}):
            raise UserError(
                f"The adapters in {config.model.name} were trained on {name}, whose weights have "
                "changed since. Restore them, or use the run's final/ or best/."
            )
    with model_source(name, config.start_seed) as source:
        yield source


def start_engine(
    config: Config, source: str, codec: Codec, questions: Sequence[Question], world: World
) -> Engine:
    if trained := _adapter_run(config.model.name):
        # What was frozen decides which layers have an adapter.
        settings = replace(config.model, freeze_vision=trained.model.freeze_vision)
        policy = load_policy(source, codec, settings, trains=False)
        add_lora(policy, trained.model.lora, trained.seed)
        load_adapter(policy, Path(config.model.name).expanduser())
        place_weights(policy, policy.device, policy.compute_dtype)
    else:
        policy = load_policy(source, codec, replace(config.model, freeze_vision=True), trains=False)
    # Whatever `parallel` names, each worker holds whole weights here, as it does under ZeRO-2.
    layout = replace(config.parallel, name="single" if world.group is None else "zero2")
    engine = build_engine(replace(config, parallel=layout), policy, questions)
    engine.wake()
    return engine


def _adapter_run(name: str) -> Config | None:
    folder = Path(name).expanduser()
    if not (folder / ADAPTER_FILE).is_file():
        return None
    settings = folder.resolve().parent.parent / "config.yaml"
    if not settings.is_file():
        raise UserError(
            f"model.name={name} holds only LoRA adapters, and has left its run's checkpoints/. "
            "Put it back, or use the run's final/ or best/."
        )
    return read_config(settings)
