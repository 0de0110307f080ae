import pytest
import torch

from common.training.losses import policy_loss, share_of_mean


@pytest.mark.parametrize(
    ("ratio", "advantage", "loss", "gradient"),
    [
        (1.0, 2.0, -2.0, -2.0),
        (1.1, 2.0, -2.2, -2.2),
        (1.5, 2.0, -2.4, 0.0),
        (0.5, 2.0, -1.0, -1.0),
        (1.5, -2.0, 3.0, 3.0),
        (0.5, -2.0, 1.6, 0.0),
    ],
)
def test_the_clipped_surrogate_by_hand(ratio, advantage, loss, gradient):
    old = torch.tensor(0.4).log()
    logprob = torch.tensor(0.4 * ratio).log().requires_grad_()
    result = policy_loss(logprob, old, old, torch.tensor(advantage), clip=0.2)
    result.backward()
    assert (result.item(), logprob.grad.item()) == pytest.approx((loss, gradient))


def test_the_importance_weight_is_capped_and_has_no_gradient():
    logprobs = torch.tensor([0.3, 0.3, 0.3]).log().requires_grad_()
    sampler = torch.tensor([0.6, 0.2, 0.01]).log().requires_grad_()
    losses = policy_loss(logprobs, logprobs.detach(), sampler, torch.ones(3), clip=0.2)
    losses.sum().backward()
    assert losses.tolist() == logprobs.grad.tolist() == pytest.approx([-0.5, -1.5, -2.0])
    assert sampler.grad is None


def test_huge_log_ratios_give_a_finite_loss_and_gradient():
    logprobs = torch.tensor([0.0, -100, 0, -100], requires_grad=True)
    old, advantages = torch.tensor([-100.0, 0, -100, 0]), torch.tensor([1.0, 1, -1, -1])
    loss = policy_loss(logprobs, old, old.flip(0), advantages, clip=0.2).sum()
    loss.backward()
    assert loss.isfinite() and logprobs.grad.isfinite().all()


def test_the_mean_is_per_sequence_and_skipped_ones_count():
    losses = torch.tensor([6.0, 1, 2, 3])
    assert share_of_mean(losses, [1, 3], sequences_in_update=2).item() == pytest.approx(4)
    assert share_of_mean(losses, [1, 3], sequences_in_update=4).item() == pytest.approx(2)
