"""Every setting, with its type and range. The defaults are in conf/.

A key that is added also needs a default here, which is what the config.yaml of older runs meant.
"""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, get_args

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from common.config.sections.base import Section, Text
from common.config.sections.dataset import DatasetConfig, ShapesKind
from common.config.sections.logger import LoggerConfig
from common.config.sections.reward import RewardConfig
from common.config.sections.task import TaskConfig

Baseline = Literal["none", "mean", "leave_one_out", "standardize"]
KLEstimator = Literal["k1", "k3"]
Average = Literal["sequence", "token", "constant"]
RateSchedule = Literal["cosine", "linear", "constant"]
Beta = Annotated[float, Field(ge=0, lt=1)]
DType = Literal["float32", "bfloat16"]
ModelPath = Literal["auto", "shared", "general"]

# In the place of one of these, a user may name a function.
BUILT_IN = {
    "baseline": (*get_args(Baseline), "standardize_terms"),
    "loss": ("ppo", "gspo", "cispo"),
}


@dataclass(frozen=True)
class KLConfig(Section):
    coef: NonNegativeFloat
    estimator: KLEstimator
    """For the reward. The loss always takes k3, since k1's gradient there is 0 on average."""
    place: Literal["reward", "loss"] = "reward"
    times_ratio: bool = False
    """In the loss, k3 is multiplied by the token's ratio."""

    def coef_in(self, place: str) -> float:
        return self.coef if place == self.place else 0.0


@dataclass(frozen=True)
class DynamicSamplingConfig(Section):
    term: Text | None = None
    max_rounds: PositiveInt = 10


@dataclass(frozen=True)
class AlgorithmConfig(Section):
    name: Text
    baseline: Text
    whiten: bool
    clip: PositiveFloat
    kl: KLConfig
    loss: Text = "ppo"
    average: Average = "sequence"
    clip_high: PositiveFloat | None = None
    """None is the same as `clip`."""
    entropy_coef: float = 0.0
    dynamic_sampling: DynamicSamplingConfig = DynamicSamplingConfig()

    @property
    def supervised(self) -> bool:
        return self.name == "sft"

    @property
    def users_functions(self) -> dict[str, str]:
        """What `baseline` and `loss` name, where that is not one of ours."""
        named = {} if self.supervised else {"baseline": self.baseline, "loss": self.loss}
        return {key: value for key, value in named.items() if value not in BUILT_IN[key]}

    @property
    def may_need_reference(self) -> bool:
        """A user's loss may name it, which shows only once that file is imported."""
        return not self.supervised and (self.kl.coef > 0 or "loss" in self.users_functions)


@dataclass(frozen=True)
class LoraConfig(Section):
    rank: NonNegativeInt
    alpha: PositiveFloat | None


@dataclass(frozen=True)
class ModelConfig(Section):
    name: Text
    dtype: DType
    max_pixels: Annotated[int, Field(ge=56 * 56)]
    freeze_vision: bool
    gradient_checkpointing: bool
    lora: LoraConfig
    head_chunk_tokens: PositiveInt | None = None
    fused_kernels: bool | None = None
    """None is on with a GPU."""
    path: ModelPath = "auto"
    family: Text | None = None
    """FILE.py:Class, in place of the family that the model's type has here."""
    trust_remote_code: bool = False


@dataclass(frozen=True)
class PromptConfig(Section):
    instruction: str
    open_instruction: str | None = None
    """For a question without options. With None, it gets `instruction` too."""
    system: str | None = None
    """None keeps the chat template's own."""
    row_system: bool = False
    """A row's own system turn takes the place of `system`."""
    template_options: dict[str, Any] = field(default_factory=dict)
    strict: ClassVar[bool] = False

    def instruction_for(self, options: Sequence[str]) -> str:
        if options or self.open_instruction is None:
            return self.instruction
        return self.open_instruction


class _StrictPromptConfig(PromptConfig):
    strict = True


@dataclass(frozen=True)
class EngineConfig(Section):
    name: Literal["transformers", "vllm"]
    batch_tokens: PositiveInt
    gpu_share: Annotated[float, Field(gt=0, lt=1)] = 0.5
    """Only vLLM reads this."""


@dataclass(frozen=True)
class ParallelConfig(Section):
    name: Literal["single", "zero2", "zero3"]
    workers: PositiveInt | None
    offload_optimizer: bool

    @property
    def is_alone(self) -> bool:
        """Whether a task that only asks a model stays in the command's own process."""
        return self.workers == 1 or (self.workers is None and self.name == "single")


@dataclass(frozen=True)
class RolloutConfig(Section):
    questions: PositiveInt
    samples: PositiveInt
    temperature: PositiveFloat
    max_prompt_tokens: PositiveInt
    min_new_tokens: NonNegativeInt
    max_new_tokens: PositiveInt
    top_p: Annotated[float, Field(gt=0, le=1)] = 1.0
    top_k: NonNegativeInt = 0


@dataclass(frozen=True)
class WarmStartConfig(Section):
    steps: NonNegativeInt
    batch_size: PositiveInt
    lr: PositiveFloat
    shuffle_options: bool
    careless: Annotated[float, Field(ge=0, le=1)]
    seed: int | None
    cache: bool
    knows_anyway: Annotated[float, Field(ge=0, le=1)] = 0.7
    """The chance that a careless response has the right letter by more than luck."""
    kinds: Annotated[tuple[ShapesKind, ...], Field(min_length=1)] | None = None
    """Null is `dataset.kinds`."""


@dataclass(frozen=True)
class TrainConfig(Section):
    steps: NonNegativeInt | None
    epochs: PositiveInt | None
    lr: NonNegativeFloat
    batch_size: PositiveInt | None
    micro_batch_tokens: PositiveInt
    max_grad_norm: PositiveFloat
    max_logprob_gap: PositiveFloat
    save_every: NonNegativeInt
    keep_checkpoints: PositiveInt
    eval_every: NonNegativeInt
    eval_questions: PositiveInt | None
    check_reasoning: bool
    warm_start: WarmStartConfig
    export_dtype: DType = "float32"
    schedule: RateSchedule = "cosine"
    warmup: Annotated[float, Field(ge=0, le=1)] = 0.03
    weight_decay: NonNegativeFloat = 0.0
    betas: Annotated[tuple[Beta, ...], Field(min_length=2, max_length=2)] = (0.9, 0.95)
    rollout_epochs: PositiveInt = 1
    branch_from: Text | None = None
    measures: tuple[Text, ...] = ()
    measure_questions: PositiveInt | None = 100
    eval_by: tuple[Text, ...] = ()
    check_samples: NonNegativeInt = 0

    @property
    def validation_limit(self) -> int | None:
        return self.eval_questions if self.eval_every else 0


@dataclass(frozen=True)
class Config(Section):
    seed: int
    output_dir: Text
    input: Text | tuple[Text, ...] | None
    task: TaskConfig
    algorithm: AlgorithmConfig
    reward: RewardConfig
    model: ModelConfig
    dataset: DatasetConfig
    prompt: PromptConfig
    engine: EngineConfig
    parallel: ParallelConfig
    logger: LoggerConfig
    rollout: RolloutConfig
    train: TrainConfig
    fitted: tuple[str, ...] = ()
    """The sizes that nobody has set, which follow a GPU's memory. It is found, not typed."""

    def __post_init__(self) -> None:
        # Whatever is given the prompt's settings then reads answers as the reward does.
        kind = _StrictPromptConfig if self.reward.strict_answers else PromptConfig
        object.__setattr__(self, "prompt", kind(**asdict(self.prompt)))

    @property
    def start_seed(self) -> int:
        """Of `tiny`'s random weights and of the warm start."""
        return self.seed if self.train.warm_start.seed is None else self.train.warm_start.seed

    @property
    def inputs(self) -> tuple[Path, ...]:
        names = (self.input,) if isinstance(self.input, str) else self.input or ()
        return tuple(Path(name).expanduser() for name in names)
