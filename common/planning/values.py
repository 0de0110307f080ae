"""The values of those `meta` tensors that follow from the host's data alone.

transformers' own forward pass reads its grids and masks back, and sizes tensors by them. So every
operation on known tensors is noted, and is carried out on the host if its result is ever needed.
"""

import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

META, HOST = torch.device("meta"), torch.device("cpu")


class _Step:
    """An operation that is put off until something needs the storages that it writes."""

    def __init__(self, needs: Sequence["_Step"], work: Callable[[], list[Tensor]]) -> None:
        self._needs, self._work = needs, work
        self.written: list[Tensor] = []
        """The bytes of each storage."""

    def take(self) -> None:
        # Without recursion: a loop over a batch's rows makes a chain as long as the batch.
        pending = [self]
        while pending:
            step = pending[-1]
            if missing := [need for need in step._needs if not need.written]:
                pending += missing
            else:
                step.written = step.written or step._work()
                pending.pop()


@dataclass(frozen=True)
class _Layout:
    """Where a tensor lies in its storage. Unlike the tensor, it keeps no memory alive."""

    storage_bytes: int
    dtype: torch.dtype
    place: tuple[Any, ...]

    @staticmethod
    def of(tensor: Tensor) -> "_Layout":
        place = tensor.shape, tensor.stride(), tensor.storage_offset()
        return _Layout(tensor.untyped_storage().nbytes(), tensor.dtype, place)

    def within(self, stored: Tensor) -> Tensor:
        return stored.view(self.dtype).as_strided(*self.place)

    def store(self, values: Tensor) -> Tensor:
        stored = torch.zeros(self.storage_bytes, dtype=torch.uint8)
        self.within(stored).copy_(values)
        return stored


@dataclass(frozen=True)
class _Twin:
    layout: _Layout
    step: _Step
    number: int
    """Of its storage, among those that the step writes."""

    def values(self) -> Tensor:
        self.step.take()
        return self.layout.within(self.step.written[self.number])


class Values:
    def __init__(self) -> None:
        self._writers = weakref.WeakKeyDictionary[torch.UntypedStorage, tuple[_Step, int]]()

    def knows(self, tensor: Tensor) -> bool:
        return not tensor.is_meta or tensor.untyped_storage() in self._writers

    def of(self, tensor: Tensor) -> Tensor:
        return self._twin(tensor).values() if tensor.is_meta else tensor

    def note(self, func: Any, args: Any, kwargs: Any, outputs: Sequence[Tensor]) -> None:
        """After an operation that is no view."""
        if all(self.knows(one) for one in tree_leaves((args, kwargs)) if isinstance(one, Tensor)):
            self._put_off(func, args, kwargs, outputs)
            return
        for output in outputs:
            self._writers.pop(output.untyped_storage(), None)
        if guess := _guess(func.overloadpacket.__name__, args):
            layout = _Layout.of(outputs[-1])
            step = _Step((), lambda: [layout.store(guess(layout.place[0]))])
            self._writers[outputs[-1].untyped_storage()] = step, 0

    def _put_off(self, func: Any, args: Any, kwargs: Any, outputs: Sequence[Tensor]) -> None:
        noted = tree_map(self._for_the_host, (args, kwargs))
        layouts = [_Layout.of(output) for output in outputs]
        changed = [self._writers.get(output.untyped_storage()) for output in outputs]

        def work() -> list[Tensor]:
            # Earlier steps may still need what an operation in place would overwrite.
            copies = {at: at[0].written[at[1]].clone() for at in changed if at}

            def argument(twin: _Twin) -> Tensor:
                copy = copies.get((twin.step, twin.number))
                return twin.values() if copy is None else twin.layout.within(copy)

            host_args, host_kwargs = tree_map_only(_Twin, argument, noted)
            results = tree_leaves(func(*host_args, **host_kwargs))
            return [
                copies[at] if at else layout.store(result)
                for at, layout, result in zip(changed, layouts, results, strict=True)
            ]

        step = _Step([leaf.step for leaf in tree_leaves(noted) if isinstance(leaf, _Twin)], work)
        for number, output in enumerate(outputs):
            self._writers[output.untyped_storage()] = step, number

    def _for_the_host(self, leaf: object) -> object:
        if isinstance(leaf, Tensor):
            return self._twin(leaf) if leaf.is_meta else leaf.detach()
        return HOST if isinstance(leaf, torch.device) else leaf

    def _twin(self, tensor: Tensor) -> _Twin:
        return _Twin(_Layout.of(tensor), *self._writers[tensor.untyped_storage()])


def _guess(name: str, args: Any) -> Callable[[torch.Size], Tensor] | None:
    """From its shape, the last result of an operation on weights or pixels, if we can say."""
    if name == "topk":
        # A router spreads the tokens evenly over its experts.
        choices = args[0].size(args[2] if len(args) > 2 else -1)
        return lambda shape: torch.arange(shape.numel()).view(shape) % choices
    if name in ("eq", "ne") and args[0].is_floating_point():
        # No pixel is exactly 0, which is how some models tell an image from padding.
        return lambda shape: torch.tensor(name == "ne")
    return None


class LiteralsFromTheHost(TorchFunctionMode):
    """`torch.tensor(data, device="meta")` would drop its data before any operation has seen it."""

    def __torch_function__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        is_literal = func in (torch.tensor, torch.as_tensor, Tensor.new_tensor)
        if not (is_literal and args) or isinstance(args[-1], Tensor):
            return func(*args, **kwargs)
        *like, data = args
        device = kwargs.get("device") or (like[0].device if like else HOST)
        data = tree_map_only(Tensor, Tensor.cpu, data)
        return func(*like, data, **kwargs | {"device": HOST}).to(device)
