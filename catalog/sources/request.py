"""What to trace: a source, its options and its inputs."""

from typing import Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    JsonValue,
    ValidationError,
    field_validator,
    model_validator,
)

from catalog.errors import InvalidInput
from catalog.sources.input_specs import as_texts, parse_inputs
from catalog.sources.spec import SourceSpec, parse_source


class TraceRequest(BaseModel):
    """A model to build and how to call it."""

    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)

    source: str = Field(max_length=1024)
    """Such as `torchvision:resnet18`, `hf:ORG/NAME`, `model.pt2` or `model.py:build`."""
    arguments: dict[str, JsonValue] = {}
    """Keyword arguments of the constructor or factory; for `hf:`, changes to the config."""
    inputs: list[str] = []
    """Example inputs such as `1x3x224x224` or `ids=1x16:int64`, in place of the source's own."""
    method: str = Field(default="forward", pattern=r"^[A-Za-z_]\w{0,127}$")
    """The method to call."""
    mode: Literal["train", "eval"] | None = None
    """By default a zoo model is in eval mode, and a factory's model is as it was returned."""
    backward: bool = True
    """Whether to record the backward graph."""
    pretrained: bool = False
    """Whether a zoo source downloads its published weights."""
    weights: str | None = Field(default=None, min_length=1, max_length=4096)
    """The path of a state dict or safetensors file to load into the model."""
    trust: bool = False
    """Load a saved model, which can run any code, even where nothing isolates that code."""
    profile: bool = False
    """Whether to measure memory and time too."""
    autocast: Literal["bfloat16", "float16"] | None = None
    """The mixed precision to profile with."""
    dtype: Literal["float32", "bfloat16", "float16"] | None = None
    """For `hf:`, the type of the weights, in place of the config's."""
    checkpointing: bool = False
    """For `hf:`, whether training recomputes each block's activations."""
    lora: int | None = Field(default=None, ge=1, le=4096)
    """For `hf:`, the rank of a LoRA adapter on every linear layer but the head."""
    quantize: Literal["int8", "int4"] | None = None
    """For `hf:`, torchao's weight-only format for every linear layer but the head."""
    check: bool = False
    """Whether to run the experiments that test the invariants, where there are weights."""
    causal: bool | None = None
    """Whether no position may depend on a later one. By default, the model's class decides."""
    batch_dims: dict[str, int | list[int]] | None = None
    """For each input by its name, the dimension that is the batch, as in `{"src": 1}`."""
    length_dims: dict[str, int | list[int]] | None = None
    """Likewise for the length of a sequence."""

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

    @property
    def uploads_weights(self) -> bool:
        """Whether the source's own upload has weights in it, and so is not kept."""
        return self.spec.traits.is_saved_model or self.pretrained

    def require_trust(self) -> None:
        if not self.trust:
            raise InvalidInput(
                f"Loading {self.source} can run any code that is in it, so it was not loaded. Add "
                "--trust (trust=True) if you trust whoever saved it, or use `catalog submit`, "
                "which loads it in an isolated runner."
            )

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.autocast and not self.profile:
            raise InvalidInput("autocast is for a profile. Ask for one too, or leave it out.")
        if self.weights and self.pretrained:
            raise InvalidInput("Give either weights or pretrained, not both.")
        if self.spec.traits.is_saved_model and (self.arguments or self.pretrained):
            unused = "arguments" if self.arguments else "pretrained"
            raise InvalidInput(f"A saved model is built already, so leave out `{unused}`.")
        for name in ("dtype", "checkpointing", "lora", "quantize"):
            if getattr(self, name) and self.spec.traits.prefix != "hf:":
                raise InvalidInput(f"`{name}` is for hf: sources. For others, do it in a factory.")
        return self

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
