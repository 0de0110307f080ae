"""The meter reads back what a real device would, for all that follows from the host's data."""

import sys
import types

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from transformers.integrations.hub_kernels import use_kernel_func_from_hub_with_fallback

from common.planning.meter import META, HostRoundTrip, metered


def written_through_a_view(a, b):
    a[1:, ::2] += b[0, 0]
    return a


def written_under_a_mask(a, b):
    a[b > 2] = 7
    return a


STEPS = [
    written_through_a_view,
    written_under_a_mask,
    lambda a, b: a.T,
    lambda a, b: a.cumsum(0) - b,
    lambda a, b: a.sort(1).indices,
    lambda a, b: a.clone().add_(b),
    lambda a, b: (a.float() / 2).long(),
    lambda a, b: a[:1].expand(3, 3).contiguous(),
    lambda a, b: a * len(b[b % 2 == 0]) + len(b.masked_select(a > 1)),
    lambda a, b: a + (b > 1).nonzero().sum() + len(a.unique()),
    lambda a, b: a + b[0].repeat_interleave(a[0] % 3).sum(),
    lambda a, b: a + torch.tensor([b[0, 0], 1, b.max()], device=a.device),
    lambda a, b: a + b.new_tensor([1, 2, 3]) * torch.equal(a, b),
    lambda a, b: a + torch.arange(3, device=a.device) * b[2, 1].item(),
]


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.sampled_from(STEPS), st.integers(0, 9)), max_size=6))
def test_a_program_gives_the_values_that_it_gives_on_a_cpu(program):
    def run(device):
        made = [(torch.arange(9).view(3, 3) * n % 5).to(device) for n in (1, 3)]
        for step, other in program:
            made.append(step(made[-1], made[other % len(made)].clone()))
        # The last first, so that it is worked out before what it came from.
        return [tensor.tolist() for tensor in reversed(made)]

    with metered(keeps_values=True):
        counted = run(META)
    assert counted == run("cpu")


def test_a_loop_over_many_rows_is_followed():
    with metered(keeps_values=True):
        total = torch.zeros(1, device=META)
        for _ in range(sys.getrecursionlimit()):
            total += 1
        assert total.item() == sys.getrecursionlimit()


def test_what_a_weight_has_touched_is_not_known():
    weight = torch.empty(3, device=META)
    with metered(keeps_values=True):
        known = torch.ones(4, device=META)
        before = known.sum()
        known[1:] += weight
        assert before.item() == 4
        with pytest.raises(HostRoundTrip):
            known.sum().item()


def test_the_shared_path_may_not_size_a_tensor_by_values():
    with pytest.raises(HostRoundTrip), metered():
        torch.ones(3).to(META).nonzero()


def test_a_router_spreads_its_tokens_evenly():
    scores = torch.empty(6, 4, device=META)
    with metered(keeps_values=True):
        chosen = scores.topk(2).indices
        assert [len(torch.where(chosen == expert)[0]) for expert in range(4)] == [3] * 4


def test_another_packages_kernel_never_gets_a_tensor_without_memory(monkeypatch):
    monkeypatch.setitem(sys.modules, "fast", types.SimpleNamespace(scan=lambda: "theirs"))

    @use_kernel_func_from_hub_with_fallback("scan", "fast")
    def scan():
        return "torch's"

    with metered():
        assert scan() == "torch's"
    assert scan() == "theirs"
