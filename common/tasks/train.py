"""`task=train`."""

from common.config.rewards import build_reward
from common.config.schema import Config
from common.data.datasets import load_dataset
from common.tracking.console import say
from common.tracking.run_folder import open_run_folder, read_versioned
from common.tracking.summary import describe_run


def run(config: Config) -> None:
    validation_limit = config.train.eval_questions if config.train.eval_every else 0
    dataset = load_dataset(config.dataset, validation_limit)
    reward = build_reward(config.reward, dataset.train)
    with open_run_folder(config) as folder:
        if folder.summary_file.exists():
            say("This run has finished. To start afresh, delete its folder or set output_dir.")
        else:
            # torch takes seconds to import, and nothing above should have to wait for it.
            from common.training.assembly import train

            folder.write_summary(train(config, dataset, reward, folder))
        say(describe_run(read_versioned(folder.summary_file), folder.path))
