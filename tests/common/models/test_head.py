import torch
from torch.utils._python_dispatch import TorchDispatchMode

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
