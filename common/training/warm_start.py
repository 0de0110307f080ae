"""Supervised steps on `shapes` before RL, since small models do not write the tags unprompted."""

from common.config.parts import WarmStartSettings
from common.console import progress
from common.data.question import Question
from common.data.shapes import shapes_question
from common.lab.careless import sometimes_careless
from common.memory.shortage import memory_for
from common.models.policy import Policy
from common.models.prompt import Decoding
from common.sampling.torch_settings import avoid_cudnn_attention
from common.seeding import seeded_rng
from common.training.backend import SingleBackend
from common.training.learner import Learner
from common.training.schedule import Schedule
from common.training.supervised import imitate


def warm_start(policy: Policy, config: WarmStartSettings) -> None:
    settings, size = config.train.warm_start, config.train.warm_start.batch_size
    avoid_cudnn_attention()
    # Its own optimizer: the moments of one loss at one rate say nothing about the next.
    backend = SingleBackend(policy, config.train.max_grad_norm)
    learner = Learner(backend, Decoding(max_new_tokens=0), config.train.micro_batch_tokens)
    schedule = Schedule(settings.steps, settings.lr, size, size, config.start_seed)
    with memory_for("the warm start"), progress("warm start", settings.steps) as bar:
        for step in range(1, settings.steps + 1):
            questions = lessons(config, range(step * size, (step + 1) * size))
            metrics = imitate(learner, questions, schedule.updates(step, size))
            bar.set_postfix(loss=f"{metrics['loss']:.3f}", refresh=False)
            bar.update()


def lessons(config: WarmStartSettings, numbers: range) -> list[Question]:
    settings, dataset = config.train.warm_start, config.dataset
    # Consecutive questions have balanced letters, and these lie beyond any that RL will ask.
    first = int(seeded_rng(config.start_seed, "warm start").integers(10**9, 10**12))
    asked = settings.kinds or dataset.kinds, settings.shuffle_options, dataset.patterns
    sound = (shapes_question("train", first + number, *asked) for number in numbers)
    return [sometimes_careless(one, settings.careless, settings.knows_anyway) for one in sound]
