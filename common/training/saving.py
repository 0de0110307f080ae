"""Folders that the workers write together, and that appear whole or not at all."""

import shutil
from collections.abc import Callable, Mapping
from pathlib import Path

import torch
from safetensors import SafetensorError

from common.errors import CannotWrite, UserError
from common.files import aside_of, move_into_place
from common.formats import MODEL_NOTE, write_versioned
from common.models.loading import save_policy
from common.models.policy import Policy
from common.models.weights import exact_weights
from common.parallel.world import World

Writer = Callable[[Path], None]


def save_folder(
    path: Path, world: World, write: Writer, seal: Writer, survey: Writer | None = None
) -> None:
    """Every worker calls `write` on an empty folder, and then the main one calls `seal`.

    In between, all call `survey`, which may talk to the others and must fail on all or on none.
    """
    aside = aside_of(path)

    def prepare(folder: Path) -> None:
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)

    def attempt(action: Writer) -> None:
        try:
            action(aside)
        except Exception as error:
            # tokenizers reports a failed write as a bare Exception.
            if not isinstance(error, OSError | SafetensorError) and type(error) is not Exception:
                raise
            raise CannotWrite(
                f"{path} could not be saved: {error}. Earlier checkpoints are untouched. "
                "Make room, and the same command goes on from the newest."
            ) from error

    try:
        world.on_main(lambda: attempt(prepare))
        world.together(lambda: attempt(write))
        if survey:
            survey(aside)
        world.on_main(lambda: attempt(seal))
        world.on_main(lambda: attempt(lambda _: move_into_place(path)))
    except UserError:
        world.on_main(lambda: shutil.rmtree(aside, ignore_errors=True))
        raise


def model_writer(policy: Policy, world: World, dtype: str = "float32") -> Writer:
    """Gathers now, with every worker, so that a write that fails cannot leave one waiting."""
    stored = getattr(torch, dtype)
    weights = {name: w.cpu().to(stored) for name, w in exact_weights(policy) if world.is_main}
    return lambda folder: save_policy(policy, weights, folder) if world.is_main else None


def export_model(
    path: Path, policy: Policy, world: World, note: Mapping[str, object], dtype: str = "float32"
) -> None:
    write = model_writer(policy, world, dtype)
    save_folder(path, world, write, lambda folder: write_model_note(folder, policy, note))


def write_model_note(folder: Path, policy: Policy, note: Mapping[str, object]) -> None:
    """It lets a later `model.name=FOLDER` show images at the size that the model was trained on."""
    write_versioned(folder / MODEL_NOTE, {"max_pixels": policy.codec.family.max_pixels, **note})
