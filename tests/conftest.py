import os
from pathlib import Path

import pytest
from hypothesis import settings

os.environ.update(WANDB_MODE="offline", HF_HUB_DISABLE_TELEMETRY="1", DO_NOT_TRACK="1")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real samples in ../shared/data are missing")
    return folder
