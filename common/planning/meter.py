"""Counts what code does to tensors on torch's `meta` device, which have sizes and no values."""

import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_flatten, tree_leaves, tree_map_only

from common.models.stand_in import reference_kernels
from common.planning.costs import cost_of, scratch_bytes
from common.planning.values import META as META
from common.planning.values import LiteralsFromTheHost, Values

# The size of their result is a number of true values. Their other arguments need no values.
PICKING = ("index", "masked_select")


@dataclass
class Reading:
    operations: int = 0
    floor_seconds: float = 0.0
    peak_bytes: int = 0
    """Of the tensors that were made while the meter ran."""
    live_bytes: int = 0


@dataclass(frozen=True)
class _Sizes:
    shape: Sequence[int]
    strides: Sequence[int]
    dtype: torch.dtype


class HostRoundTrip(RuntimeError):
    """The code read a value back from the device, and would have waited for a GPU."""


@contextmanager
def metered(reads_as: int | None = None, keeps_values: bool = False) -> Iterator[Reading]:
    """Every value that is read back is `reads_as`. Without one, reading back is an error.

    With `keeps_values`, whatever follows from the host's data alone is read back as it is.
    """
    with (
        torch.library._scoped_library("aten", "IMPL") as library,
        reference_kernels(),
        LiteralsFromTheHost() if keeps_values else nullcontext(),
        _Meter(reads_as, keeps_values) as meter,
    ):
        # The shared path has one small mask for all rows, if any.
        attend = _attend_with_mask if keeps_values else _attend_as_a_gpu_does
        library.impl("scaled_dot_product_attention", attend, "AutogradMeta")
        yield meter.reading


def _attend_as_a_gpu_does(query: Tensor, key: Tensor, value: Tensor, *_: Any, **__: Any) -> Any:
    """`meta` would write out every score."""
    return torch.ops.aten._scaled_dot_product_flash_attention(query, key, value)[0]


def _attend_with_mask(
    query: Tensor, key: Tensor, value: Tensor, attn_mask: Tensor | None = None, *_: Any, **__: Any
) -> Any:
    if attn_mask is None and value.size(-1) == query.size(-1):
        return _attend_as_a_gpu_does(query, key, value)
    if attn_mask is not None and attn_mask.dtype == torch.bool:
        # Each call makes a mask of numbers, and keeps it for its backward pass.
        attn_mask = query.new_zeros(attn_mask.shape).masked_fill_(~attn_mask, -torch.inf)
    attend = torch.ops.aten._scaled_dot_product_efficient_attention
    return attend(query, key, value, attn_mask, True)[0]


class _Meter(TorchDispatchMode):
    def __init__(self, reads_as: int | None, keeps_values: bool) -> None:
        super().__init__()
        self.reading = Reading()
        self._reads_as = reads_as
        self._values = Values() if keeps_values else None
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
        if inputs and (leaves_device or torch.Tag.data_dependent_output in func.tags):
            return self._read_back(func, args, kwargs)
        if inputs and _is_sized_by_values(func, args, kwargs):
            result = self._sized_by_values(func, args, kwargs)
        elif name == "_grouped_mm":
            result = _grouped_product(*args[:3])
        elif inputs and not func._schema.is_mutable and name != "_unsafe_view":
            result = self._recall((func, nesting, *map(_key, leaves)), func, args, kwargs)
        else:
            result = func(*args, **kwargs)
        outputs = [one for one in tree_leaves(result) if isinstance(one, Tensor) and one.is_meta]
        if outputs and name != "_unsafe_view":
            if not func._schema.is_mutable:
                self._hold(outputs, scratch_bytes(name, inputs))
            self._count(name, args, inputs, outputs)
            if self._values:
                self._values.note(func, args, kwargs, outputs)
        return result

    def _recall(self, key: object, func: Any, args: Any, kwargs: Any) -> Any:
        """torch works out most sizes in Python, slowly, and every layer repeats the first."""
        if key in self._results:
            return tree_map_only(_Sizes, _blank, self._results[key])
        result = func(*args, **kwargs)
        self._results[key] = tree_map_only(Tensor, _key, result)
        return result

    def _read_back(self, func: Any, args: Any, kwargs: Any) -> Any:
        def read(tensor: Tensor) -> Tensor:
            if self._reads_as is None or self._knows(tensor):
                return self._known(tensor)
            return torch.full(tensor.shape, self._reads_as).to(tensor.dtype)

        return func(*tree_map_only(Tensor, read, args), **kwargs)

    def _sized_by_values(self, func: Any, args: Any, kwargs: Any) -> Any:
        if func.overloadpacket.__name__ not in PICKING:
            results = func(*tree_map_only(Tensor, self._known, args), **kwargs)
            return tree_map_only(Tensor, lambda result: _blank(_sizes(result)), results)
        source, indices = args
        if isinstance(indices, Tensor):
            source, *indices = torch.broadcast_tensors(source, indices)
        numbers = [one for index in indices for one in self._numbers(index)]
        return torch.ops.aten.index(source, numbers)

    def _numbers(self, index: Tensor | None) -> list[Tensor | None]:
        """A mask stands for one index of numbers along each of its axes."""
        if index is None or index.dtype != torch.bool:
            return [index]
        picked = int(self._known(index).count_nonzero())
        return [torch.empty(picked, dtype=torch.long, device=META)] * index.dim()

    def _knows(self, tensor: Tensor) -> bool:
        return self._values.knows(tensor) if self._values else not tensor.is_meta

    def _known(self, tensor: Tensor) -> Tensor:
        if not self._knows(tensor):
            raise HostRoundTrip(f"A tensor of {tuple(tensor.shape)} was read back to the host.")
        return self._values.of(tensor) if self._values else tensor

    def _hold(self, outputs: Sequence[Tensor], scratch: int) -> None:
        for storage in (tensor.untyped_storage() for tensor in outputs):
            self.reading.live_bytes += storage.nbytes()
            weakref.finalize(storage, self._free, storage.nbytes())
        self.reading.peak_bytes = max(self.reading.peak_bytes, self.reading.live_bytes + scratch)

    def _free(self, size: int) -> None:
        self.reading.live_bytes -= size

    def _count(self, name: str, args: Any, inputs: list[Tensor], outputs: list[Tensor]) -> None:
        if name == "_to_copy" and not inputs and args[0].dtype == torch.int32:
            # Attention's work depends on where its sequences end, and `meta` forgets that.
            self._bounds[outputs[0].untyped_storage()] = args[0]
        if "empty" not in name:
            bounds = [self._bounds.get(one.untyped_storage()) for one in inputs]
            self.reading.operations += 1
            self.reading.floor_seconds += cost_of(name, args, inputs, outputs, bounds)


def _is_sized_by_values(func: Any, args: Any, kwargs: Any) -> bool:
    if func is torch.ops.aten.index.Tensor:
        return any(one is not None and one.is_meta and one.dtype == torch.bool for one in args[1])
    return torch.Tag.dynamic_output_shape in func.tags and kwargs.get("output_size") is None


def _grouped_product(left: Tensor, right: Tensor, ends: Tensor) -> Tensor:
    """The experts' product. `meta` has it for bfloat16 alone."""
    groups = ends.shape if left.dim() == right.dim() else ()
    return left.new_empty(*groups, left.size(-2), right.size(-1))


def _sizes(tensor: Tensor) -> _Sizes:
    return _Sizes(tensor.shape, tensor.stride(), tensor.dtype)


def _key(leaf: object) -> object:
    if isinstance(leaf, Tensor):
        return _sizes(leaf)
    # 1, 1.0 and True are equal, and give results of three types.
    return type(leaf), leaf


def _blank(sizes: _Sizes) -> Tensor:
    return torch.empty_strided(sizes.shape, sizes.strides, dtype=sizes.dtype, device=META)
