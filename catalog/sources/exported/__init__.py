"""Turns a `.pt2` file into modules that the tracer can follow.

An exported program is a flat list of aten ops, each with the module calls that it was made in.
`archive` rebuilds the module tree from those, `interpreter` runs the ops inside calls of that tree,
and `annotation` puts into the document what only the program knows.
"""

from functools import partial
from pathlib import Path

from catalog.errors import InvalidInput
from catalog.sources.example import Example
from catalog.sources.exported.annotation import annotate
from catalog.sources.exported.archive import build_modules, read_program
from catalog.sources.exported.interpreter import Interpreter
from catalog.sources.exported.program import Program
from catalog.sources.request import TraceRequest


def load(file: Path, name: str, request: TraceRequest) -> Example:
    program = Program(read_program(file, name))
    if request.mode and program.mode not in (None, request.mode):
        raise InvalidInput(
            f"{name!r} was exported in {program.mode} mode, which is fixed in its ops. Leave the "
            f"mode out, or export it again in {request.mode} mode."
        )
    if request.method != "forward":
        raise InvalidInput(f"{name!r} holds only the method that was exported. Leave method out.")
    model = build_modules(program)
    Interpreter(program, model).install()
    annotator = partial(annotate, program)
    return Example(model, program.example_inputs, annotator, fixed_mode=program.mode)
