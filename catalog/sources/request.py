"""What to trace, and what is known afterwards about how it was traced."""

from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, JsonValue, ValidationError, field_validator

from catalog.errors import InvalidInput
from catalog.sources.input_specs import as_texts, parse_inputs
from catalog.sources.spec import SourceSpec, parse_source


class TraceRequest(BaseModel):
    """A model to build and how to call it."""

    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)

    source: str = Field(max_length=1024)
    """Such as `torchvision:resnet18`, `hf:ORG/NAME` or `model.py:build`."""
    arguments: dict[str, JsonValue] = {}
    """Keyword arguments of the constructor or factory; for `hf:`, changes to the config."""
    inputs: list[str] = []
    """Example inputs such as `1x3x224x224` or `ids=1x16:int64`, in place of the source's own."""
    method: str = Field("forward", pattern=r"^[A-Za-z_]\w{0,127}$")
    """The method to call."""
    mode: Literal["train", "eval"] | None = None
    """By default a zoo model is in eval mode, and a factory's model is as it was returned."""
    backward: bool = True
    """Whether to record the backward graph."""
    pretrained: bool = False
    """Whether a zoo source downloads its published weights."""

    @classmethod
    def checked(cls, **fields: Any) -> Self:
        """Build a request, raising InvalidInput in place of pydantic's report."""
        try:
            return cls(**fields)
        except ValidationError as error:
            faults = (
                str(fault.get("ctx", {}).get("error") or f"{fault['loc'][0]}: {fault['msg']}.")
                for fault in error.errors()
            )
            raise InvalidInput(" ".join(faults)) from None

    @property
    def spec(self) -> SourceSpec:
        return parse_source(self.source)

    @field_validator("source")
    @classmethod
    def _check_source(cls, source: str) -> str:
        return str(parse_source(source))

    @field_validator("inputs", mode="before")
    @classmethod
    def _check_inputs(cls, inputs: Any) -> list[str]:
        texts = as_texts(inputs)
        parse_inputs(texts)
        return texts


class Facts(BaseModel):
    """What belongs to a version, and not to its graph."""

    mode: Literal["train", "eval"]
    inputs: list[str]
    device: str
    libraries: dict[str, str]
