"""`vllm serve` on a CPU, with its engine forked so that it need not do the imports again."""

import multiprocessing
import os
from unittest import mock

from common.sampling.vllm_start import set_environment

if __name__ == "__main__":
    set_environment(in_group=False)
    os.environ["HF_HUB_OFFLINE"] = "1"
    from vllm.entrypoints.cli.main import main

    with mock.patch(
        "multiprocessing.get_context", return_value=multiprocessing.get_context("fork")
    ):
        main()
