"""The memory of inference and of a training step: on fakes if the model allows, else for real."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial

from catalog.graph.profiles.document import Optimizer, OptimizerBytes, Pass, Size
from catalog.profiling.fakes import FakeKernels
from catalog.profiling.runs import Run, Setup, optimizer_bytes, run_pass
from catalog.profiling.scaling import exact_timeline, fit
from catalog.profiling.subject import Subject, reason_of

# These hand a whole tensor to Python, and no dispatch mode sees them.
_READERS = {"tolist", "numpy", "array"}


@dataclass
class PassMemory:
    figures: Pass
    # None where it could not be run.
    setup: Setup | None = None
    optimizers: dict[Optimizer, OptimizerBytes] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def measure_memory(subject: Subject, *, train: bool) -> PassMemory:
    fakes = FakeKernels(subject.device, has_weights=subject.has_weights)
    failures: dict[bool, str] = {}
    for setup, size in _attempts(subject, fakes, train):
        try:
            example = run_pass(subject, setup, size)
        except Exception as error:
            failures[setup.training] = reason_of(error)
            continue
        found = PassMemory(_scaled(subject, setup, example), setup)
        if train:
            found.optimizers = optimizer_bytes(subject, example.trained)
        if setup.training != train:
            found.notes.append(
                f"{'A training step' if train else 'Inference'} is counted in "
                f"{'eval' if train else 'train'} mode, since with these inputs the model fails in "
                f"the other ({failures[train]})."
            )
        if fakes.unsized:
            found.notes.append(
                "Without weights, what a fused RNN keeps for the backward pass is not counted."
            )
        return found
    return PassMemory(Pass(reason=failures[subject.model.training]))


def _attempts(subject: Subject, fakes: FakeKernels, train: bool) -> Iterator[tuple[Setup, Size]]:
    example = subject.inputs.size
    # A batch norm cannot train on one sample.
    sizes = [example, *[Size(2, example.length)] * (train and example.batch == 1)]
    for training in dict.fromkeys((train, subject.model.training)):
        for kernels in (fakes, None) if subject.has_weights else (fakes,):
            for size in sizes:
                yield Setup(train, training, kernels), size


def _scaled(subject: Subject, setup: Setup, example: Run) -> Pass:
    reads_values = example.is_value_dependent or any(
        op.name in _READERS for op in subject.document.ops
    )
    if setup.fakes is None and reads_values:
        # Larger inputs repeat the example, so the check would pass where other data would not.
        scaling, reason = None, "the sizes of its tensors depend on the values in them"
    else:
        run_at = partial(run_pass, subject, setup)
        scaling, reason = fit(run_at, example, fake=setup.fakes is not None)
    return Pass(example.size, exact_timeline(example), scaling, reason or None)
