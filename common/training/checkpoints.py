"""Checkpoints: saved whole or not at all, and verified before a run goes on from one."""

import shutil
from dataclasses import asdict, dataclass, field
from pathlib import Path

from safetensors.torch import load_file, save_file

from common.errors import UserError
from common.models.lora import adapter_weights
from common.parallel.world import World
from common.tracking.console import warn
from common.tracking.files import digest_files
from common.tracking.formats import ADAPTER_FILE, DamagedFile, read_versioned, write_versioned
from common.training.backend import Backend, optimizer_state, restore_optimizer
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


@dataclass(frozen=True)
class Checkpoint:
    folder: Path
    progress: Progress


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

        def write(folder: Path) -> None:
            save_file(optimizer_state(backend), self._optimizer_file(folder))
            if write_model:
                write_model(folder)
            elif adapter and world.is_main:
                save_file(adapter, folder / ADAPTER_FILE)

        def seal(folder: Path) -> None:
            write_model_note(folder, policy, {"step": progress.step})
            state = {
                "workers": world.size,
                "progress": asdict(progress),
                "files": digest_files(folder),
            }
            write_versioned(folder / STATE_FILE, state)

        save_folder(self.folder / f"step_{progress.step:06d}", world, write, seal)
        # Only now, so that a save that fails leaves the last one.
        world.on_main(self._prune)

    def newest_whole(self) -> Checkpoint | None:
        return self.world.on_main(self._find_newest_whole)

    def restore_optimizer(self, backend: Backend, checkpoint: Checkpoint) -> None:
        restore_optimizer(backend, load_file(self._optimizer_file(checkpoint.folder)))

    def _optimizer_file(self, folder: Path) -> Path:
        return folder / f"optimizer_{self.world.rank}.safetensors"

    def _oldest_first(self) -> list[Path]:
        return sorted(self.folder.glob("step_*"), key=lambda path: (len(path.name), path.name))

    def _prune(self) -> None:
        for old in self._oldest_first()[: -self.keep]:
            shutil.rmtree(old)

    def _find_newest_whole(self) -> Checkpoint | None:
        for unfinished in self.folder.glob(".step_*"):
            shutil.rmtree(unfinished)
        for folder in reversed(self._oldest_first()):
            try:
                checkpoint = self._verify(folder)
            except DamagedFile as damage:
                aside = self.folder / f"damaged_{folder.name}"
                shutil.rmtree(aside, ignore_errors=True)
                folder.rename(aside)
                warn(f"{damage} It is now {aside.name}/, and its steps will be taken again.")
            else:
                self._prune()
                return checkpoint
        return None

    def _verify(self, folder: Path) -> Checkpoint:
        state, found = read_versioned(folder / STATE_FILE), digest_files(folder)
        try:
            workers, progress = state["workers"], Progress(**state["progress"])
            changed = [name for name, digest in state["files"].items() if found.get(name) != digest]
        except (KeyError, TypeError) as error:
            raise DamagedFile(f"{folder / STATE_FILE} is damaged: {error!r}.") from error
        if changed:
            raise DamagedFile(f"{folder} is damaged: {changed[0]} is not as it was saved.")
        if workers != self.world.size:
            raise UserError(
                f"{folder} has the optimizer in {workers} shards, and this run has "
                f"{self.world.size} workers. Use {workers} workers, or choose another output_dir."
            )
        return Checkpoint(folder, progress)
