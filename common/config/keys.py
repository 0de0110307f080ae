"""Settings by their dotted names, as users type them."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, fields, is_dataclass, replace
from typing import Any

from common.config.schema import Config

# On a GPU these follow its memory, unless they are set.
SIZES = (
    "train.micro_batch_tokens",
    "model.head_chunk_tokens",
    "engine.batch_tokens",
    "engine.gpu_share",
)


def schema_keys(section: type = Config, prefix: str = "") -> Iterator[str]:
    for field in fields(section):
        yield prefix + field.name
        if isinstance(field.type, type) and is_dataclass(field.type):
            yield from schema_keys(field.type, f"{prefix}{field.name}.")


def with_values(config: Config, values: Mapping[str, object]) -> Config:
    def changed(section: Any, key: str, value: object) -> Any:
        name, _, rest = key.partition(".")
        inner = changed(getattr(section, name), rest, value) if rest else value
        return replace(section, **{name: inner})

    for key, value in values.items():
        config = changed(config, key, value)
    return config


def differences(old: Config, new: Config) -> dict[str, tuple[object, object]]:
    before, after = dict(flatten(asdict(old))), dict(flatten(asdict(new)))
    pairs = {key: (before.get(key), after.get(key)) for key in before | after}
    return {key: (was, now) for key, (was, now) in pairs.items() if was != now}


def flatten(settings: Mapping[str, object], prefix: str = "") -> Iterator[tuple[str, object]]:
    for name, value in settings.items():
        if isinstance(value, Mapping):
            yield from flatten(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value
