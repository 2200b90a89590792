"""What all settings share."""

from typing import Any, Self

from pydantic import BeforeValidator, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from catalog.errors import InvalidInput


@BeforeValidator
def comma_separated(value: Any) -> Any:
    """Read "a, b" as a list, for a field that is marked `NoDecode`."""
    if isinstance(value, str):
        return [part.strip() for part in value.split(",") if part.strip()]
    return value


class Section(BaseSettings):
    """A group of settings. A field's docstring is its help text in docs/settings.md."""

    model_config = SettingsConfigDict(
        env_prefix="CATALOG_", env_ignore_empty=True, use_attribute_docstrings=True, frozen=True
    )

    @classmethod
    def load(cls) -> Self:
        """Read the environment, naming the variable when a value is wrong."""
        try:
            return cls()
        except ValidationError as error:
            faults = (
                f"CATALOG_{'_'.join(map(str, fault['loc'][:1])).upper()}: {fault['msg']}"
                for fault in error.errors()
            )
            raise InvalidInput(f"A setting is wrong. {'; '.join(faults)}.") from None
