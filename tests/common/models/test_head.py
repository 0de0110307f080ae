import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils._python_dispatch import TorchDispatchMode
from transformers import TopKLogitsWarper, TopPLogitsWarper

from common.models.head import MAX_LOGITS, Head
from common.models.prompt import Decoding


class LargestTensor(TorchDispatchMode):
    elements = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        if isinstance(result, torch.Tensor):
            self.elements = max(self.elements, result.numel())
        return result


def test_no_logits_beyond_one_chunk_and_the_naive_gradient():
    random = torch.Generator().manual_seed(0)
    tokens, vocabulary = 400, 150_000
    projection = torch.nn.Linear(8, vocabulary, bias=False)
    weight = torch.nn.init.normal_(projection.weight, generator=random)
    hidden = torch.randn(tokens, 8, generator=random, requires_grad=True)
    ids = torch.randint(vocabulary, (tokens,), generator=random)
    saved = []

    def note_saved(tensor):
        saved.append(tensor.numel())
        return tensor

    with LargestTensor() as largest:
        with torch.autograd.graph.saved_tensors_hooks(note_saved, lambda tensor: tensor):
            ours = Head(projection, [], [])(hidden, torch.arange(tokens), ids, Decoding(tokens))
        our_gradients = torch.autograd.grad(ours.mean(), [hidden, weight])
    assert vocabulary < largest.elements <= MAX_LOGITS < tokens * vocabulary
    assert sum(saved) < vocabulary

    naive = (hidden @ weight.T).log_softmax(-1)[torch.arange(tokens), ids]
    torch.testing.assert_close(ours, naive)
    torch.testing.assert_close(our_gradients, torch.autograd.grad(naive.mean(), [hidden, weight]))


def test_stop_tokens_are_banned_only_before_the_least_length():
    head = Head(torch.nn.Linear(2, 4, bias=False), banned_ids=[0], stop_ids=[3])
    chances = head.distribution(torch.zeros(3, 2), torch.arange(3), Decoding(9, 2)).exp()
    expected = [[0, 1 / 2, 1 / 2, 0], [0, 1 / 2, 1 / 2, 0], [0, 1 / 3, 1 / 3, 1 / 3]]
    torch.testing.assert_close(chances, torch.tensor(expected))


def random_head(tokens, vocabulary):
    random = torch.Generator().manual_seed(0)
    projection = torch.nn.Linear(8, vocabulary, bias=False)
    torch.nn.init.normal_(projection.weight, generator=random)
    hidden = torch.randn(tokens, 8, generator=random, requires_grad=True)
    ids = torch.randint(2, vocabulary, (tokens,), generator=random)
    return Head(projection, banned_ids=[0], stop_ids=[1]), hidden, ids


@pytest.mark.parametrize("is_fused", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_entropy_has_the_naive_value_and_gradient_and_no_more_than_a_chunk(is_fused):
    head, hidden, ids = random_head(40, 300)
    head.chunk_tokens, head.is_fused, offsets = 16, is_fused, torch.arange(40)
    upstream = torch.linspace(-1, 2, 80).view(40, 2)

    def run(entropy):
        scored = head(hidden, offsets, ids, Decoding(40, 5, 0.7, entropy=entropy))
        weights = upstream if scored.dim() == 2 else upstream[:, 0]
        return scored, *torch.autograd.grad((scored * weights).sum(), [hidden, head.weight])

    with LargestTensor() as largest:
        off, measured, trained = map(run, ("off", "measured", "trained"))
    assert largest.elements <= 16 * 300
    torch.testing.assert_close((measured[0][:, 0], *measured[1:]), off, atol=0, rtol=0)

    logits = hidden @ head.weight.T / 0.7
    rows = []
    for offset, (row, token) in enumerate(zip(logits, ids, strict=True)):
        barred = 2 if offset < 5 else 1
        chances = torch.distributions.Categorical(logits=row[barred:])
        rows.append(torch.stack([chances.log_prob(token - barred), chances.entropy()]))
    naive = torch.stack(rows)
    expected = naive, *torch.autograd.grad((naive * upstream).sum(), [hidden, head.weight])
    torch.testing.assert_close(trained, expected, atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(measured[0], naive, atol=1e-4, rtol=1e-4)


@given(st.sampled_from([0, 2, 7, 999]), st.sampled_from([1.0, 0.01, 0.5, 0.8, 0.97]))
def test_the_nucleus_is_that_of_transformers(top_k, top_p):
    head, hidden, _ = random_head(12, 50)
    logits = head.distribution(hidden, torch.arange(12), Decoding(12, 3, 2.0))
    logits = TopKLogitsWarper(top_k)(None, logits) if top_k else logits
    logits = TopPLogitsWarper(top_p)(None, logits) if top_p < 1 else logits
    decoding = Decoding(12, 3, 2.0, top_p=top_p, top_k=top_k)
    ours = head.distribution(hidden, torch.arange(12), decoding)
    torch.testing.assert_close(ours, logits.log_softmax(-1))


@pytest.mark.parametrize("is_fused", [False, True])
def test_a_nucleus_is_widened_to_a_token_outside_it(is_fused):
    projection = torch.nn.Linear(1, 4, bias=False)
    projection.weight.data = torch.tensor([[0.5], [0.3], [0.15], [0.05]]).log()
    head, decoding = Head(projection, [], []), Decoding(9, top_p=0.7, entropy="trained")
    head.is_fused = is_fused
    scored = head(torch.ones(4, 1), torch.arange(4), torch.arange(4), decoding)
    assert scored[:, 0].exp().tolist() == pytest.approx([0.5 / 0.8, 0.3 / 0.8, 0.15 / 0.95, 0.05])
    assert torch.autograd.grad(scored.sum(), head.weight)[0].isfinite().all()
