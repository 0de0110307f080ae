"""Supervised steps that teach a model one of the lab's known faults."""

from collections.abc import Sequence

from common.config.parts import WarmStartSettings
from common.console import progress
from common.data.question import Question
from common.data.shapes import shapes_question
from common.lab.suspects import cued_prompt, lesson_for
from common.memory.shortage import memory_for
from common.models.codec import Codec
from common.models.policy import Policy
from common.models.prompt import Decoding, Prompt
from common.sampling.torch_settings import avoid_cudnn_attention
from common.training.backend import SingleBackend
from common.training.learner import Learner
from common.training.schedule import Schedule
from common.training.supervised import imitate

# Beyond the warm start's questions.
FIRST_LESSON = 2 * 10**12


def teach(policy: Policy, suspect: str, steps: int, config: WarmStartSettings) -> None:
    """With the warm start's batch size and learning rate."""
    settings, size = config.train.warm_start, config.train.warm_start.batch_size
    avoid_cudnn_attention()
    backend = SingleBackend(policy, config.train.max_grad_norm)
    learner = Learner(backend, Decoding(max_new_tokens=0), config.train.micro_batch_tokens)
    schedule = Schedule(steps, settings.lr, size, size, config.start_seed)
    with memory_for("the warm start"), progress(f"teaching {suspect}", steps) as bar:
        for step in range(1, steps + 1):
            numbers = range(step * size, (step + 1) * size)
            questions, prompts = lessons_of(suspect, numbers, policy.codec, config)
            metrics = imitate(learner, questions, schedule.updates(step, size), prompts=prompts)
            bar.set_postfix(loss=f"{metrics['loss']:.3f}", refresh=False)
            bar.update()


def lessons_of(
    suspect: str, numbers: range, codec: Codec, config: WarmStartSettings
) -> tuple[Sequence[Question], Sequence[Prompt]]:
    asked = config.dataset.kinds, config.train.warm_start.shuffle_options
    sound = (shapes_question("train", FIRST_LESSON + number, *asked) for number in numbers)
    lessons = [lesson_for(suspect, question) for question in sound]
    prompts = [cued_prompt(codec, lesson.question, lesson.cue) for lesson in lessons]
    return [lesson.question for lesson in lessons], prompts
