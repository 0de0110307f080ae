"""Where results are kept that only save time, and may be deleted."""

from pathlib import Path


def cache_folder(name: str) -> Path:
    """Beside the downloaded models, so that HF_HOME moves both."""
    from huggingface_hub.constants import HF_ASSETS_CACHE

    return Path(HF_ASSETS_CACHE) / "faithful-rl" / name
