"""Checkpoints: saved whole or not at all, and verified before a run goes on from one."""

import shutil
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path

from safetensors.torch import save_file

from common.console import say, warn
from common.files import flush_file, recover_folder
from common.folders import by_step, free_name, remove_saved, step_name
from common.formats import ADAPTER_FILE, DamagedFile, read_versioned, write_versioned
from common.models.lora import adapter_weights
from common.parallel.world import World
from common.training.backend import Backend, optimizer_state, restore_optimizer
from common.training.digests import digest_together
from common.training.resharding import read_share
from common.training.saving import model_writer, save_folder, write_model_note

STATE_FILE = "checkpoint.json"


@dataclass
class Progress:
    questions: str
    """A digest of their ids, since their order and the schedule follow from the whole list."""
    step: int = 0
    seconds: float = 0.0
    before: dict[str, float] = field(default_factory=dict)
    after: dict[str, float] = field(default_factory=dict)
    """The figures of the first and of the latest validation."""
    extra_rounds: int = 0
    """The batches that dynamic sampling has taken from the data, beyond one for each step."""


@dataclass(frozen=True)
class Checkpoint:
    folder: Path
    progress: Progress
    workers: int | None = None
    """How many saved it. None stands for as many as this run has."""


@dataclass(frozen=True)
class Checkpoints:
    folder: Path
    keep: int
    world: World
    adapter_only: bool

    def save(self, backend: Backend, progress: Progress) -> None:
        policy, world = backend.policy, self.world
        adapter = adapter_weights(policy) if self.adapter_only else None
        write_model = None if adapter else model_writer(policy, world)
        digests: dict[str, str] = {}

        def write(folder: Path) -> None:
            own_file = folder / optimizer_files(world.size)[world.rank]
            save_file(optimizer_state(backend), own_file)
            # The main worker's flush need not reach another node's cache.
            flush_file(own_file)
            if write_model:
                write_model(folder)
            elif adapter and world.is_main:
                save_file(adapter, folder / ADAPTER_FILE)
            if world.is_main:
                write_model_note(folder, policy, {"step": progress.step})

        def survey(folder: Path) -> None:
            digests.update(digest_together(folder, optimizer_files(world.size), world))

        def seal(folder: Path) -> None:
            state = {"workers": world.size, "progress": asdict(progress), "files": digests}
            write_versioned(folder / STATE_FILE, state)

        save_folder(self.folder / step_name(progress.step), world, write, seal, survey)
        # Only now, so that a save that fails leaves the last one.
        world.on_main(partial(self._prune, progress.step))

    def newest_whole(self) -> Checkpoint | None:
        self.world.on_main(self._remove_unfinished)
        for step, folder in reversed(self.world.on_main(lambda: by_step(self.folder)).items()):
            try:
                checkpoint = self._verify(folder, step)
            except DamagedFile as damage:
                self.world.on_main(partial(self._set_aside, folder, damage))
            else:
                self.world.on_main(partial(self._prune, step))
                return checkpoint
        return None

    def restore_optimizer(self, backend: Backend, checkpoint: Checkpoint) -> None:
        workers = checkpoint.workers or self.world.size
        if workers != self.world.size:
            say(f"Its optimizer is divided anew, from {workers} shards into {self.world.size}.")
        files = [checkpoint.folder / name for name in optimizer_files(workers)]
        self.world.together(
            lambda: restore_optimizer(backend, read_share(files, backend, self.world))
        )

    def _prune(self, newest: int) -> None:
        """A link, or a copy under another step's name, is the user's way to keep a checkpoint."""
        ours = []
        for step, folder in by_step(self.folder).items():
            with suppress(DamagedFile, KeyError, TypeError):
                state = read_versioned(folder / STATE_FILE)
                if state["progress"]["step"] == step <= newest and not folder.is_symlink():
                    ours.append((folder, list(state["files"])))
        for folder, files in ours[: -self.keep]:
            remove_saved(folder, files)

    def _remove_unfinished(self) -> None:
        for step in by_step(self.folder, ".old", prefix="."):
            recover_folder(self.folder / step_name(step))
        for unfinished in by_step(self.folder, ".partial", prefix=".").values():
            shutil.rmtree(unfinished, ignore_errors=True)

    def _set_aside(self, folder: Path, damage: DamagedFile) -> None:
        aside = free_name(self.folder / f"damaged_{folder.name}")
        folder.rename(aside)
        warn(f"{damage} It is now {aside.name}/, and the run goes on without it.")

    def _verify(self, folder: Path, step: int) -> Checkpoint:
        """Every worker comes to the same verdict."""
        state = self.world.on_main(lambda: read_versioned(folder / STATE_FILE))
        try:
            workers, progress = state["workers"], Progress(**state["progress"])
            saved, own_files = dict(state["files"]), optimizer_files(workers)
        except (KeyError, TypeError, ValueError) as error:
            raise DamagedFile(f"{folder / STATE_FILE} is damaged: {error!r}.") from error
        if progress.step != step:
            raise DamagedFile(f"{folder} holds step {progress.step}, against its name.")
        if set(own_files) != {name for name in saved if name.startswith("optimizer_")}:
            raise DamagedFile(f"{folder / STATE_FILE} is damaged: `workers` is wrong.")
        found = digest_together(folder, own_files, self.world)
        if changed := [name for name, digest in saved.items() if found.get(name) != digest]:
            raise DamagedFile(f"{folder} is damaged: {changed[0]} is not as it was saved.")
        return Checkpoint(folder, progress, workers)


def optimizer_files(workers: int) -> list[str]:
    return [f"optimizer_{rank}.safetensors" for rank in range(workers)]
