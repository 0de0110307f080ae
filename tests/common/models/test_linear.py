"""The oneDNN layers against torch's own."""

import copy

import pytest
import torch
from torch import nn

from common.models import linear
from common.models.linear import FEW_ROWS, FastLinear, use_fast_linears

pytestmark = pytest.mark.skipif(not linear.HAS_ONEDNN, reason="this torch has no oneDNN")
INPUTS, OUTPUTS = 300, 400


@pytest.fixture
def onednn_calls(monkeypatch):
    calls, real = [], linear.onednn_linear
    monkeypatch.setattr(linear, "onednn_linear", lambda *args: calls.append(1) or real(*args))
    return calls


def plain_and_fast(bias=True):
    torch.manual_seed(0)
    plain = nn.Linear(INPUTS, OUTPUTS, bias)
    use_fast_linears(fast := copy.deepcopy(plain))
    return plain, fast


def outputs_and_gradients(layer, inputs):
    outputs = layer(inputs)
    sources = [tensor for tensor in (inputs, *layer.parameters()) if tensor.requires_grad]
    return outputs, torch.autograd.grad(outputs.sin().sum(), sources)


@pytest.mark.parametrize("bias", [False, True])
@pytest.mark.parametrize("rows", [(), (0,), (1, 0), (1,), (FEW_ROWS,), (FEW_ROWS + 1,), (3, 40)])
def test_outputs_and_gradients_are_torchs(rows, bias, onednn_calls):
    plain, fast = plain_and_fast(bias)
    inputs = torch.randn(*rows, INPUTS, requires_grad=True)
    expected = outputs_and_gradients(plain, inputs)
    torch.testing.assert_close(outputs_and_gradients(fast, inputs), expected, atol=1e-4, rtol=0)
    assert len(onednn_calls) == (0 if 0 in rows else 3)
    with torch.no_grad():
        torch.testing.assert_close(fast(inputs), expected[0])


@pytest.mark.parametrize("rows", [5, 100])
def test_inputs_need_not_be_contiguous(rows):
    plain, fast = plain_and_fast(bias=False)
    inputs = torch.randn(INPUTS, 2, rows).permute(2, 1, 0).requires_grad_()
    ours, expected = (outputs_and_gradients(layer, inputs) for layer in (fast, plain))
    torch.testing.assert_close(ours, expected, atol=1e-4, rtol=0)
    assert ours[0].is_contiguous()


def test_a_frozen_weight_gets_no_gradient_computed(onednn_calls):
    plain, fast = (layer.requires_grad_(False) for layer in plain_and_fast())
    inputs = torch.randn(8, INPUTS, requires_grad=True)
    torch.testing.assert_close(*(outputs_and_gradients(layer, inputs) for layer in (fast, plain)))
    assert len(onednn_calls) == 2


def test_autocast_keeps_torchs_path(onednn_calls):
    _, fast = plain_and_fast()
    with torch.autocast("cpu", torch.bfloat16):
        assert fast(torch.randn(8, INPUTS)).dtype == torch.bfloat16
    assert not onednn_calls


def test_only_large_layers_change_and_their_weights_keep_their_names():
    model = nn.Sequential(nn.Linear(INPUTS, OUTPUTS), nn.Linear(OUTPUTS, 4))
    names = list(model.state_dict())
    use_fast_linears(model)
    assert list(map(type, model)) == [FastLinear, nn.Linear]
    assert list(model.state_dict()) == names
