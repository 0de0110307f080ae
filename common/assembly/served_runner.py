"""Carries out `task=eval` on a served model. It loads no model, no tokenizer and no torch."""

from collections.abc import Collection
from contextlib import closing
from functools import partial

from common.assembly.screening import screen_by
from common.assembly.study_stages import (
    announce,
    ask_in_batches,
    asking_a_server,
    conclude,
    take_up,
)
from common.assembly.study_start import opened_study
from common.config.keys import with_values
from common.config.schema import Config
from common.data.datasets import Dataset
from common.evaluation.served import CACHE_NAME, ServedAccuracy, ServedModel
from common.parallel.signals import StopRequest
from common.parallel.world import ALONE
from common.serving.client import Client, ServerFailure

# A batch ends with its slowest reply, so it is long enough to keep the server busy until then.
ROUNDS_IN_A_BATCH = 16


def evaluate_served(config: Config) -> None:
    server = config.task.server
    # Whatever reads the folder later names the model by this key.
    config = with_values(config, {"model.name": server.model})
    study = ServedAccuracy.of(config.task, config.rollout, config.seed)
    with opened_study(config, ALONE) as (dataset, folder):
        cache, pixels = folder.path / CACHE_NAME, config.model.max_pixels
        client = Client("task.server", server, cache, pixels, "rollout.max_new_tokens")
        model = ServedModel(client, config.prompt)

        def usable(settled: Config, answered: Collection[str]) -> Dataset:
            return screen_by(model.try_question, dataset, settled, folder.path, answered=answered)

        agenda = take_up(study, config, folder, ALONE, usable)
        announce(agenda, f"at {server.url}")
        batches = agenda.batches(ROUNDS_IN_A_BATCH * server.concurrency)
        measure = partial(study.records, respond=model.respond)
        with closing(client), asking_a_server():
            try:
                ask_in_batches(agenda, batches, measure, ALONE, StopRequest())
            except ServerFailure as failure:
                failure.outcome = (
                    f"Replies that are saved: {len(client.cache)}. The same command asks for the "
                    f"rest. If you change task.server.url, give output_dir={folder.path}."
                )
                raise
        conclude(agenda, folder)
