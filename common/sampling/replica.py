"""The transformers engine beside ZeRO-3, which cannot decode through its sharded layers."""

import torch

from common.config.schema import ModelConfig
from common.models.loading import blank_policy
from common.models.policy import Policy
from common.models.weights import plain_weights
from common.sampling.transformers_engine import TransformersSampler


class ReplicaSampler(TransformersSampler):
    """Holds a whole copy of the weights while it is awake, and none while it sleeps."""

    def __init__(self, policy: Policy, config: ModelConfig, batch_tokens: int) -> None:
        super().__init__(blank_policy(policy, config), batch_tokens)
        self._trained = policy
        self._awake = False
        self.sleep()

    def wake(self) -> None:
        if not self._awake:
            for name, weight in plain_weights(self._trained):
                self._policy.model.get_parameter_or_buffer(name).data = weight
        self._awake = True

    def sleep(self) -> None:
        for weight in self._policy.parameters():
            weight.data = torch.empty(0, device=weight.device)
        self._awake = False
