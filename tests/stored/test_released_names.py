"""The check of released names can fail, and the paths that it takes on trust do import."""

import importlib
import inspect

import pytest

from common.moved import MOVED
from tests.stored.released_names import RELEASES, find_breaks, load, unpack

RELEASED = "LIMIT = 1\ndef read(path, strict=False): ...\ndef _private(): ...\n"


def breaks(tmp_path, module, source, moved):
    for side, name, text in ("released", "old", RELEASED), ("current", module, source):
        (package := tmp_path / side / "shop").mkdir(parents=True)
        (package / "__init__.py").touch()
        (package / f"{name}.py").write_text(text)
    return find_breaks(tmp_path / "released", tmp_path / "current", ["shop"], moved)


@pytest.mark.parametrize(("module", "moved"), [("old", {}), ("new", {"shop.old": "shop.new"})])
@pytest.mark.parametrize(
    ("source", "broken"),
    [
        ("LIMIT = 2\ndef read(path, strict=False, more=None): ...", None),
        ("def read(path, strict=False): ...", "LIMIT"),
        ("LIMIT = 1\ndef read(path): ...", "removed (strict)"),
        ("LIMIT = 1\ndef read(path, strict): ...", "required (strict)"),
        ("LIMIT = 1\ndef read(file, strict=False): ...", "removed (path)"),
    ],
)
def test_only_what_would_break_a_caller_is_found(tmp_path, module, moved, source, broken):
    found = breaks(tmp_path, module, source, moved)
    assert any(broken in line for line in found) if broken else not found


def test_a_move_that_is_not_in_the_table_is_a_break(tmp_path):
    assert breaks(tmp_path, "new", RELEASED, {}) == ["shop.old: Public object was removed"]


@pytest.mark.parametrize(("old", "new"), MOVED.items())
def test_an_old_path_gives_the_same_module(old, new):
    package, _, name = old.rpartition(".")
    module, names = importlib.import_module(new), {}
    exec(f"import {old} as plain\nfrom {package} import {name} as picked", names)
    assert names["plain"] is names["picked"] is module and module.__spec__.name == new


def defined_in(released):
    for member in released.members.values():
        if not member.is_alias and not member.name.startswith("_"):
            if member.is_module:
                yield from defined_in(member)
            else:
                yield member


def constructor_of(released):
    if "NamedTuple" in map(str, released.bases):
        return [name for name, member in released.members.items() if member.is_attribute]
    init = released.members.get("__init__")
    return [parameter.name for parameter in init.parameters][1:] if init else []


@pytest.mark.parametrize("commit", RELEASES)
def test_every_released_name_really_imports_and_its_class_is_built_as_before(tmp_path, commit):
    """griffe only reads the source, and knows no NamedTuple."""
    unpack(commit, tmp_path)
    packages = load(tmp_path, RELEASES[commit])
    members = [member for name in RELEASES[commit] for member in defined_in(packages[name])]
    assert len(members) > 500
    for member in members:
        current = getattr(importlib.import_module(member.parent.path), member.name)
        if member.is_class and (not member.bases or issubclass(current, tuple)):
            names, signature = constructor_of(member), inspect.signature(current)
            assert list(signature.parameters)[: len(names)] == names, member.path
            signature.bind(*names)
