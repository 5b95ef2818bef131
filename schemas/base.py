"""The frozen model and the scalar types that every record is made of."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

# The largest integer that every JSON reader holds exactly.
MAX_INTEGER = 2**53 - 1

Count = Annotated[int, Field(ge=0, le=MAX_INTEGER, strict=True)]
Positive = Annotated[int, Field(ge=1, le=MAX_INTEGER, strict=True)]
Sha256 = Annotated[str, Field(pattern="^[0-9a-f]{64}$")]
Metrics = dict[str, Count | float]


class Frozen(BaseModel):
    # Validators are built on first use, so a command pays only for the models that it reads.
    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        defer_build=True,
        use_attribute_docstrings=True,
        json_schema_serialization_defaults_required=True,
    )


class Settings(Frozen):
    # A plan lists every setting that its release had, so one that is missing is younger than the run.
    model_config = ConfigDict(json_schema_serialization_defaults_required=False)
