"""What every section shares."""

from typing import Annotated

from pydantic import ConfigDict, Field

Text = Annotated[str, Field(min_length=1)]


class Section:
    __pydantic_config__ = ConfigDict(
        extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True
    )
