"""All that a program can rely on, as lists of short facts that any two releases can compare.

A later release must keep each fact. Of those that start with "requires", it may add none.
"""

import inspect
import runpy
import typing
from importlib import import_module
from pathlib import Path

# The manual shows no name of any other module.
PUBLIC_MODULES = ["catalog.client", "catalog.errors", "catalog.graph.graph"]


def public_names():
    names = [f"catalog:{name}" for name in import_module("catalog").__all__]
    for module in map(import_module, PUBLIC_MODULES):
        names += [
            f"{module.__name__}:{name}"
            for name, value in vars(module).items()
            if inspect.isclass(value) and value.__module__ == module.__name__ and name[0] != "_"
        ]
    return [name for name in names if name not in ("catalog:Client", "catalog:Graph")]


def surface(names):
    return dict(sorted([*_python(names), *_commands(), *_routes(), *_cypher(), *_settings()]))


def _python(names):
    for name in names:
        module, attribute = name.split(":")
        value = getattr(import_module(module), attribute)
        if inspect.isfunction(value):
            yield name, _signature(value)
        elif issubclass(value, Exception):
            bases = [f"is {base.__name__}" for base in value.__mro__[1:-2]]
            yield name, [f"status {value.status}", f"code {value.code}", *bases]
        elif issubclass(value, dict):
            yield name, list(value.__annotations__)
        else:
            members = [member for member in dir(value) if member[0] != "_"]
            is_record = hasattr(value, "__struct_fields__")
            yield name, members + ([] if is_record else _signature(value))
            for member in members:
                if inspect.isroutine(method := getattr(value, member)) and callable(method):
                    yield f"{name}.{member}", _signature(method)


def _signature(function):
    facts = []
    for place, p in enumerate(inspect.signature(function).parameters.values()):
        if p.kind is p.VAR_KEYWORD:
            options = typing.get_args(p.annotation)  # Those of Unpack[a TypedDict].
            facts += [f"takes {key}" for key in options[0].__annotations__] if options else ["**"]
        elif p.kind is p.VAR_POSITIONAL:
            facts.append(f"{place}: *")
        elif p.name != "self":
            facts += [f"takes {p.name}"] + [f"{place}: {p.name}"] * (p.kind is not p.KEYWORD_ONLY)
            required = p.default is p.empty
            facts.append(f"requires {p.name}" if required else f"{p.name}={p.default!r}")
    return facts


def _commands():
    app = import_module("catalog.cli.commands").app
    for name, command in app.commands.items():
        yield from _command(f"catalog {name}", command)


def _command(name, command):
    arguments = [p for p in command.params if p.param_type_name == "argument"]
    facts = [f"argument {place}" for place in range(len(arguments))]
    facts += [f"requires argument {place}" for place, p in enumerate(arguments) if p.required]
    for option in command.params:
        if option not in arguments:
            value = "" if option.is_flag else " VALUE"
            facts += [flag + value for flag in (*option.opts, *option.secondary_opts)]
            facts += [f"requires {option.opts[0]}"] * option.required
    yield name, facts
    for word, subcommand in getattr(command, "commands", {}).items():
        yield from _command(f"{name} {word}", subcommand)


def _routes():
    described = import_module("catalog_api.app").create_routes().openapi()
    schemas = described["components"]["schemas"]

    def fields(schema, path, depth):
        if "$ref" in schema:
            schema = schemas[schema["$ref"].rpartition("/")[2]]
        parts = [*schema.get("anyOf", []), *schema.get("allOf", [])]
        for inner in [*parts, *filter(None, [schema.get("items")])]:
            yield from fields(inner, path, depth)
        if not path.startswith("gives"):
            yield from (f"{path}={value}" for value in schema.get("enum", []))
            yield from (f"requires {path}.{key}" for key in schema.get("required", []))
        for key, inner in schema.get("properties", {}).items() if depth else ():
            yield f"{path}.{key}"
            yield from fields(inner, f"{path}.{key}", depth - 1)

    def body(part, path, depth):
        for media in part.get("content", {}).values():
            yield from fields(media.get("schema", {}), path, depth)

    for path, methods in described["paths"].items():
        for method, route in methods.items():
            facts = list(body(route.get("requestBody", {}), "body", 1))
            for p in route.get("parameters", []):
                name = f"{p['in']} {p['name']}"
                facts += [name, *fields(p["schema"], name, 0)]
                facts += [f"requires {name}"] * p.get("required", False)
            for status, response in route["responses"].items():
                if status.startswith("2"):
                    facts += [f"status {status}", *body(response, "gives", 2)]
            yield f"{method.upper()} {path}", list(dict.fromkeys(facts))


def _cypher():
    guide = import_module("catalog_api.routes.cypher").GUIDE
    for label in guide.labels:
        yield f"(:{label.label})", label.properties
    for link in guide.relationships:
        yield f"(:{link.start})-[:{link.type}]->(:{link.end})", link.properties


def _settings():
    root = Path(import_module("catalog").__file__).parent.parent
    sections = runpy.run_path(str(root / "scripts/settings_page.py"))["sections"]()
    yield "settings", sorted(name for section in sections for name in section.model_fields)
