"""Supervised steps on `shapes` before RL, since small models do not write the tags unprompted."""

from common.config.schema import Config
from common.data.shapes import shapes_question
from common.models.policy import Policy
from common.models.prompt import Decoding
from common.seeding import seeded_rng
from common.tracking.console import progress
from common.training.backend import SingleBackend
from common.training.learner import Learner
from common.training.schedule import Schedule
from common.training.supervised import imitate


def warm_start(policy: Policy, config: Config) -> None:
    settings, size = config.train.warm_start, config.train.warm_start.batch_size
    # Its own optimizer: the moments of one loss at one rate say nothing about the next.
    backend = SingleBackend(policy, config.train.max_grad_norm)
    learner = Learner(backend, Decoding(max_new_tokens=0), config.train.micro_batch_tokens)
    schedule = Schedule(settings.steps, settings.lr, size, size, config.seed)
    # Consecutive questions have balanced letters, and these lie beyond any that RL will ask.
    first = int(seeded_rng(config.seed, "warm start").integers(10**9, 10**12))
    kinds, patterns = config.dataset.kinds, config.dataset.patterns
    with progress("warm start", settings.steps) as bar:
        for step in range(1, settings.steps + 1):
            numbers = range(first + step * size, first + (step + 1) * size)
            questions = [shapes_question("train", n, kinds, patterns=patterns) for n in numbers]
            metrics = imitate(learner, questions, schedule.updates(step, size))
            bar.set_postfix(loss=f"{metrics['loss']:.3f}", refresh=False)
            bar.update()
