"""The engine that a config asks for."""

from collections.abc import Iterable

from common.config.schema import Config
from common.data.question import Question
from common.models.policy import Policy
from common.sampling.replica import ReplicaSampler
from common.sampling.sampler import Engine
from common.sampling.torch_settings import avoid_cudnn_attention
from common.sampling.transformers_engine import TransformersSampler
from common.sampling.vllm_engine import VllmSampler


def build_engine(config: Config, policy: Policy, questions: Iterable[Question]) -> Engine:
    avoid_cudnn_attention()
    if config.engine.name == "vllm":
        return VllmSampler(policy, config, max(len(question.images) for question in questions))
    if config.parallel.name == "zero3":
        return ReplicaSampler(policy, config.model, config.engine.batch_tokens)
    return TransformersSampler(policy, config.engine.batch_tokens)
