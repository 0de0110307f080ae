"""Counts what code does to tensors on torch's `meta` device, which have sizes and no values."""

import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_flatten, tree_leaves, tree_map_only

from common.planning.costs import cost_of, scratch_bytes

META = torch.device("meta")


@dataclass
class Reading:
    operations: int = 0
    floor_seconds: float = 0.0
    peak_bytes: int = 0
    """Of the tensors that were made while the meter ran."""


@dataclass(frozen=True)
class _Sizes:
    shape: Sequence[int]
    strides: Sequence[int]
    dtype: torch.dtype


class HostRoundTrip(RuntimeError):
    """The code read a value back from the device, and would have waited for a GPU."""


@contextmanager
def metered(reads_as: int | None = None) -> Iterator[Reading]:
    """Every value that is read back is `reads_as`. Without one, reading back is an error."""
    with torch.library._scoped_library("aten", "IMPL") as library, _Meter(reads_as) as meter:
        library.impl("scaled_dot_product_attention", _attend_as_a_gpu_does, "AutogradMeta")
        yield meter.reading


def _attend_as_a_gpu_does(query: Tensor, key: Tensor, value: Tensor, *_: Any, **__: Any) -> Any:
    """`meta` would write out every score."""
    return torch.ops.aten._scaled_dot_product_flash_attention(query, key, value)[0]


class _Meter(TorchDispatchMode):
    def __init__(self, reads_as: int | None) -> None:
        super().__init__()
        self.reading = Reading()
        self._reads_as = reads_as
        self._live_bytes = 0
        self._results: dict[object, Any] = {}
        self._bounds = weakref.WeakKeyDictionary[torch.UntypedStorage, Tensor]()

    def __torch_dispatch__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        kwargs, name = kwargs or {}, func.overloadpacket.__name__
        if func.is_view:
            return func(*args, **kwargs)
        leaves, nesting = tree_flatten((args, kwargs))
        inputs = [leaf for leaf in leaves if isinstance(leaf, Tensor) and leaf.is_meta]
        leaves_device = name == "_to_copy" and kwargs.get("device", META) != META
        if inputs and (name == "_local_scalar_dense" or leaves_device):
            return self._read_back(inputs[0], is_number=not leaves_device)
        if inputs and not func._schema.is_mutable and name != "_unsafe_view":
            result = self._recall((func, nesting, *map(_key, leaves)), func, args, kwargs)
        else:
            result = func(*args, **kwargs)
        outputs = [one for one in tree_leaves(result) if isinstance(one, Tensor) and one.is_meta]
        if outputs and name != "_unsafe_view":
            if not func._schema.is_mutable:
                self._hold(outputs, scratch_bytes(name, inputs))
            self._count(name, args, inputs, outputs)
        return result

    def _recall(self, key: object, func: Any, args: Any, kwargs: Any) -> Any:
        """torch works out most sizes in Python, slowly, and every layer repeats the first."""
        if key in self._results:
            return tree_map_only(_Sizes, _blank, self._results[key])
        result = func(*args, **kwargs)
        self._results[key] = tree_map_only(Tensor, _key, result)
        return result

    def _read_back(self, tensor: Tensor, is_number: bool) -> Any:
        if self._reads_as is None:
            raise HostRoundTrip(f"A tensor of {tuple(tensor.shape)} was read back to the host.")
        values = torch.full(tensor.shape, self._reads_as).to(tensor.dtype)
        return values.item() if is_number else values

    def _hold(self, outputs: Sequence[Tensor], scratch: int) -> None:
        for storage in (tensor.untyped_storage() for tensor in outputs):
            self._live_bytes += storage.nbytes()
            weakref.finalize(storage, self._free, storage.nbytes())
        self.reading.peak_bytes = max(self.reading.peak_bytes, self._live_bytes + scratch)

    def _free(self, size: int) -> None:
        self._live_bytes -= size

    def _count(self, name: str, args: Any, inputs: list[Tensor], outputs: list[Tensor]) -> None:
        if name == "_to_copy" and not inputs and args[0].dtype == torch.int32:
            # Attention's work depends on where its sequences end, and `meta` forgets that.
            self._bounds[outputs[0].untyped_storage()] = args[0]
        if "empty" not in name:
            bounds = [self._bounds.get(one.untyped_storage()) for one in inputs]
            self.reading.operations += 1
            self.reading.floor_seconds += cost_of(name, args, inputs, outputs, bounds)


def _key(leaf: object) -> object:
    if isinstance(leaf, Tensor):
        return _Sizes(leaf.shape, leaf.stride(), leaf.dtype)
    # 1, 1.0 and True are equal, and give results of three types.
    return type(leaf), leaf


def _blank(sizes: _Sizes) -> Tensor:
    return torch.empty_strided(sizes.shape, sizes.strides, dtype=sizes.dtype, device=META)
