"""A pack's layout against each response laid out alone, for packs of any shape."""

from contextlib import nullcontext
from types import SimpleNamespace

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from transformers import AttentionInterface

from common.models.attention import ATTENTION_NAME, PackLayout, TreeLayout
from tests.flash_on_cpu import flash_on_cpu

CPU = torch.device("cpu")


@st.composite
def trees(draw, longest):
    trunk = draw(st.integers(1, longest))
    edges = sorted(draw(st.sets(st.integers(0, trunk), max_size=4)))
    spans = [range(*pair) for pair in zip(edges[::2], edges[1::2], strict=False)]
    branches = draw(st.lists(st.integers(1, longest), min_size=1, max_size=3))
    return TreeLayout(trunk, branches, CPU, spans)


def packs(longest):
    return st.lists(trees(longest), min_size=1, max_size=3).map(PackLayout)


def random_rows(layout, *shapes):
    random, length = torch.Generator().manual_seed(0), sum(tree.length for tree in layout.trees)
    return [
        torch.randn(length, *shape, generator=random, dtype=torch.float64, requires_grad=True)
        for shape in shapes
    ]


def assert_same_as_alone(layout, packed, inputs, alone):
    """`alone` gets a tree, and the inputs of its trunk with those of one branch."""
    parts = []
    for tree, trunk, branches in zip(layout.trees, layout.trunks, layout.branches, strict=True):
        rows = [alone(tree, *(x[torch.cat([trunk, b])] for x in inputs)) for b in branches]
        parts += [rows[0][: tree.trunk], *(row[tree.trunk :] for row in rows)]
    ours, expected = (
        [result, *torch.autograd.grad(result.sin().sum(), inputs)]
        for result in (packed, torch.cat(parts))
    )
    torch.testing.assert_close(ours, expected, atol=1e-5, rtol=1e-5)


@pytest.mark.parametrize("kernel", [nullcontext, flash_on_cpu])
@given(packs(9), st.none() | st.integers(1, 20))
def test_attention_follows_windows_and_spans(kernel, layout, window):
    def alone(tree, q, k, v):
        def sees(asking, seen):
            is_near = window is None or asking - seen < window
            return is_near and (seen <= asking or any({asking, seen} <= {*s} for s in tree.spans))

        mask = torch.tensor([[sees(a, b) for b in range(len(q))] for a in range(len(q))])
        scores = torch.einsum("ahd,bd->hab", q, k[:, 0]).masked_fill(~mask, -torch.inf)
        return torch.einsum("hab,bd->ahd", scores.softmax(-1), v[:, 0])

    qkv = random_rows(layout, (2, 4), (1, 4), (1, 4))
    with kernel():
        assert_same_as_alone(layout, layout.attend(0, *qkv, window), qkv, alone)


@given(packs(5), st.integers(1, 4))
def test_a_convolution_reaches_back_into_the_prompt_and_no_further(layout, reach):
    def convolve(tree, row):
        padded = torch.nn.functional.pad(row, (0, 0, reach, 0))
        return sum((n + 1) * padded[n : n + len(row)] for n in range(reach + 1))

    inputs = random_rows(layout, (2,))
    row, places = layout.with_context(0, *inputs, reach)
    assert_same_as_alone(layout, convolve(None, row)[places], inputs, convolve)


def running_sum(inputs, state):
    sums = inputs[0].cumsum(1) + (0 if state is None else state[:, None])
    return sums, sums[:, -1]


@settings(max_examples=30)
@given(packs(300))
def test_each_branch_starts_from_its_trunks_state(layout):
    (row,) = random_rows(layout, (2,))
    outputs, states = layout.batches.run(running_sum, [row])
    ends = [int(branch[-1]) for of_tree in layout.branches for branch in of_tree]
    torch.testing.assert_close(states, outputs[ends])
    assert_same_as_alone(layout, outputs, [row], lambda tree, alone: alone.cumsum(0))


def test_one_long_response_does_not_pad_the_short_ones():
    layout, shapes = PackLayout([TreeLayout(100, [9, 3000, 20, 2100], CPU)]), []

    def noting(inputs, state):
        shapes.append(inputs[0].shape[:2])
        return running_sum(inputs, state)

    layout.recur(0, noting, random_rows(layout, (1,)))
    assert shapes == [(1, 100), (2, 20), (2, 3000)]


@pytest.mark.parametrize(
    ("name", "of_module", "arguments"),
    [
        ("softcap", {}, {"softcap": 50.0}),
        ("s_aux", {}, {"s_aux": torch.zeros(2)}),
        ("dropout", {}, {"dropout": 0.1}),
        ("attention_mask", {}, {"attention_mask": torch.ones(3, 3)}),
        ("is_causal", {}, {"is_causal": False}),
        ("is_causal", {"is_causal": False}, {}),
        ("chunked_attention", {"config": SimpleNamespace(layer_types=["chunked_attention"])}, {}),
    ],
)
def test_attention_refuses_what_it_would_ignore(name, of_module, arguments):
    def attend(of_module, arguments):
        idle = {"attention_mask": None, "softcap": None, "dropout": 0.0, "use_cache": False}
        return AttentionInterface()[ATTENTION_NAME](
            SimpleNamespace(layer_idx=0, **of_module),
            *torch.ones(3, 1, 2, 3, 4),
            layout=PackLayout([TreeLayout(2, [1], CPU)]),
            scaling=1.0,
            **idle | arguments,
        )

    assert attend({}, {})[0].shape == (1, 3, 2, 4)
    with pytest.raises(NotImplementedError, match=name):
        attend(of_module, arguments)
