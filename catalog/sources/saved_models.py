"""Sources that are a model file: an exported program, or a pickled module."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from catalog.sources import exported, model_files, pickles, projects
from catalog.sources.example import Example
from catalog.sources.request import TraceRequest


@contextmanager
def open_source(request: TraceRequest, folder: Path | None) -> Iterator[Callable[[], Example]]:
    spec = request.spec
    with projects.opened(spec, folder) as project:
        file = projects.find_file(spec, project)
        with projects.importable(project, file):
            example = load(file, spec.location, request)
            yield lambda: example


def load(file: Path, name: str, request: TraceRequest) -> Example:
    with model_files.opened(file) as stream:
        found = model_files.check_model(stream, name)
    request.require_trust()
    if found == "exported":
        return exported.load(file, name, request)
    return Example(pickles.load_module(file, name, is_plain=found == "pickle"))
