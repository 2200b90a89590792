"""Corrects FastAPI's description of the API where middleware and handlers make it untrue."""

from typing import Any

from fastapi import FastAPI
from pydantic import BaseModel

from catalog_api.auth import OPEN_PATHS
from catalog_api.problems import MEDIA_TYPE, Problem

_JSON = "application/json"
_PROBLEM = {
    "description": "A problem document.",
    "content": {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}},
}


def json_body(model: type[BaseModel]) -> dict[str, Any]:
    """Return `openapi_extra` for a route that reads its own body."""
    schema = model.model_json_schema(ref_template="#/components/schemas/{model}")
    return {"requestBody": {"required": True, "content": {_JSON: {"schema": schema}}}}


def describe(app: FastAPI) -> None:
    generate = app.openapi

    def corrected() -> dict[str, Any]:
        document = generate()
        schemas = document["components"]["schemas"]
        schemas["Problem"] = Problem.model_json_schema(mode="serialization")
        schemas.pop("HTTPValidationError", None)
        schemas.pop("ValidationError", None)
        document["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        document["security"] = [{"token": []}]
        for path, operations in document["paths"].items():
            for operation in operations.values():
                operation["responses"].pop("422", None)
                operation["responses"]["default"] = _PROBLEM
                body = operation.get("requestBody", {}).get("content", {}).get(_JSON, {})
                schemas.update(body.get("schema", {}).pop("$defs", {}))
                if path in OPEN_PATHS:
                    operation["security"] = []
        return document

    app.openapi = corrected  # type: ignore[method-assign]
