import gc
import os
import signal
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import pytest
from hypothesis import settings

os.environ.update(WANDB_MODE="offline", WANDB_ERROR_REPORTING="false")
os.environ.update(HF_HUB_DISABLE_TELEMETRY="1", DO_NOT_TRACK="1", VLLM_NO_USAGE_STATS="1")
# The tolerances and exact comparisons here are those of float32 on a CPU.
if not os.environ.get("FAITHFUL_RL_TEST_GPU"):
    os.environ["CUDA_VISIBLE_DEVICES"] = "-1"
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ["OMP_NUM_THREADS"] = "1"
# As `run_task` does, but before torch reads it. It spares real models most of their page faults.
os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
# Gloo's threads otherwise wake, displace the one that holds their lock, and spin. Jobs inherit it.
if hasattr(os, "SCHED_BATCH"):
    with suppress(OSError):
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
# A suite that is started in the background ignores Ctrl-C, and so would the jobs that it signals.
signal.signal(signal.SIGINT, signal.default_int_handler)
pytest.register_assert_rewrite("tests.helpers")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

# A test that needs a download, an extra or a browser is slow without being marked so.
SLOW_FIXTURES = {"browser", "deepspeed_installed", "minilm", "vllm_installed"}


def pytest_addoption(parser):
    parser.addoption("--seeds", default="0", help="for the learning tests, such as 3,4,5")


def pytest_generate_tests(metafunc):
    if metafunc.module.__name__.endswith("test_learning"):
        seeds = metafunc.config.getoption("seeds").split(",")
        metafunc.parametrize("seed", list(map(int, seeds)), scope="module")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A file's tests share their fixtures, and two real models at once could exhaust the memory."""
    for item in items:
        is_heavy = "smol" in f"{item.name} {item.fixturenames}".lower()
        item.add_marker(pytest.mark.xdist_group("real_models" if is_heavy else item.path.stem))
        if is_heavy or SLOW_FIXTURES & set(item.fixturenames):
            item.add_marker(pytest.mark.slow)
    # The libraries' millions of objects would be searched for garbage again and again.
    gc.freeze()


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        skip_outside_ci("the real samples in ../shared/data are missing")
    return folder


@pytest.fixture(scope="session")
def tiny_folder(tmp_path_factory):
    from common.models.tiny import save_tiny

    folder = tmp_path_factory.mktemp("tiny")
    save_tiny(folder, seed=0)
    return folder


@pytest.fixture
def tiny(tiny_folder):
    from tests.helpers import policy_from

    return policy_from(tiny_folder)


@pytest.fixture(scope="session")
def warm_tiny(tmp_path_factory):
    """The folder of a `tiny` that has learned the tags and nothing about the answers."""
    from tests.helpers import run_here

    folder = tmp_path_factory.mktemp("warm")
    return run_here(folder, "model=tiny", "train.steps=0", "train.eval_every=0") / "final"


@pytest.fixture(scope="module")
def browser():
    from tests.browser import chromium

    with chromium() as browser:
        yield browser


def skip_outside_ci(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def download(name):
    from huggingface_hub import snapshot_download

    try:
        return snapshot_download(name, allow_patterns=["*.json", "*.txt", "*.safetensors"])
    except OSError as error:
        skip_outside_ci(f"{name} cannot be downloaded: {error}")


@pytest.fixture(scope="session")
def smolvlm():
    return download("HuggingFaceTB/SmolVLM-256M-Instruct")


@pytest.fixture(scope="session")
def smollm2():
    return download("HuggingFaceTB/SmolLM2-135M-Instruct")


@pytest.fixture(scope="session")
def internvl(tmp_path_factory):
    from tests.families import save_family

    return save_family("internvl", tmp_path_factory.mktemp("internvl"))


@pytest.fixture(scope="session")
def deepspeed_installed():
    if not find_spec("deepspeed"):
        skip_outside_ci("DeepSpeed is installed on Linux only")


@pytest.fixture(scope="session")
def vllm_installed():
    if not find_spec("vllm_cpu_plugin"):
        skip_outside_ci("vLLM's CPU kernels are built only on Linux with AVX2, g++ and no GPU")


@pytest.fixture
def wandb_home(tmp_path, monkeypatch):
    """Keeps W&B from the developer's own login, settings and caches."""
    for name in [name for name in os.environ if name.startswith("WANDB_")]:
        if name not in ("WANDB_MODE", "WANDB_ERROR_REPORTING"):
            monkeypatch.delenv(name)
    for name in "WANDB_DATA_DIR", "WANDB_CACHE_DIR", "WANDB_CONFIG_DIR", "NETRC":
        monkeypatch.setenv(name, str(tmp_path / "wandb_home" / name))


@pytest.fixture(scope="session")
def minilm():
    download("sentence-transformers/all-MiniLM-L6-v2")


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"
