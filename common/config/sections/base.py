"""What every section shares."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import ConfigDict, Field

Text = Annotated[str, Field(min_length=1)]


class Section:
    __pydantic_config__ = ConfigDict(
        extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True
    )


def describe_fault(key: str, fault: Mapping[str, Any]) -> str:
    """One of pydantic's errors about a known key, in words that name the way out."""
    value = fault["input"]
    if fault["type"] == "missing":
        return f"{key} is missing. Give it a value."
    if fault["type"] == "tuple_type":
        return f"{key} is a list. Write {key}=[{'' if value is None else value}]."
    if fault["type"] == "dataclass_type":
        return f"{key}={value} replaces a whole section. Set {key}.KEY=VALUE."
    reason = fault["msg"].replace("Input should", "it must")
    shown = "null" if value is None else value
    return f"{key}={shown} cannot be used: {reason[0].lower()}{reason[1:]}."
