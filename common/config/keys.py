"""Settings by their dotted names, as users type them."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, fields, is_dataclass

from common.config.schema import Config


def schema_keys(section: type = Config, prefix: str = "") -> Iterator[str]:
    for field in fields(section):
        yield prefix + field.name
        if isinstance(field.type, type) and is_dataclass(field.type):
            yield from schema_keys(field.type, f"{prefix}{field.name}.")


def differences(old: Config, new: Config) -> dict[str, tuple[object, object]]:
    before, after = dict(_flatten(asdict(old))), dict(_flatten(asdict(new)))
    pairs = {key: (before.get(key), after.get(key)) for key in before | after}
    return {key: (was, now) for key, (was, now) in pairs.items() if was != now}


def _flatten(settings: Mapping[str, object], prefix: str = "") -> Iterator[tuple[str, object]]:
    for name, value in settings.items():
        if isinstance(value, Mapping):
            yield from _flatten(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value
