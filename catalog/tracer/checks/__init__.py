"""Experiments: change a part of the input, and see whether what should not depend on it moves.

    checked → _Experiments.batch, .causal, .padding    choose what to change
                → _compare                             judges each output by its sums
                → _blame → sums.start_of_leak          runs twice more, to find the op

A false error is worse than none, so whatever has an innocent explanation is "not tested".
"""

import math
import re
import warnings
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from fractions import Fraction
from typing import Any, Literal, NamedTuple, get_args

import torch
from msgspec.structs import replace
from torch import Tensor

from catalog.graph.analysis.findings.behaviour import expects_causal, has_causal_class
from catalog.graph.document import Op, Property, Verdict
from catalog.graph.formatting import some
from catalog.graph.graph import Graph
from catalog.tracer._torch import no_modes
from catalog.tracer.checks import sums
from catalog.tracer.checks.inputs import LOSS, Batch, Inputs, along, other_length, real_length
from catalog.tracer.checks.runner import (
    Outputs,
    Runner,
    Untested,
    inconclusive_on_error,
    is_out_of_memory,
    output_name,
    ready_for_experiments,
)
from catalog.tracer.checks.sums import Unchanged
from catalog.tracer.containers import labelled_tensors
from catalog.tracer.session import ModelCall

_BATCH = 3
# Relative changes that rounding explains in float32, where experts regroup rows, and in general
# as a multiple of the dtype's epsilon. A leak must be several times larger.
_ROUNDING, _ROUNDING_EPSILONS, _LEAK_FACTOR = 4e-6, 2, 6
# What other sizes or another mask explain in float32, since they choose other kernels.
_OTHER_KERNELS = 1e-3
_REGROUPS = {"topk", "nonzero", "argsort", "sort"}
# What these mix in may cancel out, as a maximum does that is subtracted before a softmax.
_CANCELS = re.compile("^a?(max|min)$|fft|logsumexp")
_SAMPLES = re.compile(
    "rand|normal(?!iz)|uniform|bernoulli|gamma|dirichlet|poisson|nomial|exponential"
)
_SEQUENCE_LAYERS = re.compile("attention|^(lstm|gru|rnn_tanh|rnn_relu)$")

Outcome = Literal["held", "leaks", "unclear"]


class _Axes(NamedTuple):
    """The dimensions of an output that follow the batch, and those that follow each length."""

    batch: list[int]
    lengths: dict[int, list[int]]


class _Trial(NamedTuple):
    """Two runs that differ in a part of the input, and what became of each output."""

    before: Batch
    after: Batch
    unchanged: Unchanged
    outputs: Outputs
    outcomes: dict[str, Outcome]
    # How far the part of each output moved that should not have.
    leakage: dict[str, float]


def is_finite(result: Any) -> bool:
    """Say whether all that a model returned is free of NaN and infinity."""
    found = (sums.plain_values(tensor) for _, tensor in labelled_tensors(result))
    with no_modes():
        return all(values is None or bool(values.isfinite().all()) for values in found)


def checked(graph: Graph, call: ModelCall, was_finite: bool) -> Graph:
    """Return the graph with the verdicts of the experiments. The model is left as it was."""
    runner = Runner(graph, call)
    verdicts: dict[Property, Verdict] = {}
    with warnings.catch_warnings(), ExitStack() as stack:
        warnings.simplefilter("ignore")  # The trace has shown the model's own.
        try:
            if any(parameter.is_meta for parameter in call.root.parameters()):
                raise Untested("The model was traced without weights.")
            verdicts["finite"] = Verdict(True) if was_finite else _verdict(runner.non_finite)
            with inconclusive_on_error("Preparing the experiments failed"):
                stack.enter_context(ready_for_experiments(call.root))
                experiments = _Experiments(graph, runner)
            verdicts["batch"] = _verdict(experiments.batch)
            verdicts["causal"] = _verdict(experiments.causal)
            verdicts["padding"] = _verdict(experiments.padding)
        except Untested as untested:
            verdicts = dict.fromkeys(get_args(Property), Verdict(reason=str(untested))) | verdicts
    checks = {name: verdicts[name] for name in get_args(Property)}
    made = Graph(replace(graph.document, checks=checks), graph.kept)
    made.traced_with = graph.traced_with
    return made


def _verdict(experiment: Callable[[], Verdict]) -> Verdict:
    try:
        with inconclusive_on_error("The experiment failed"):
            return experiment()
    except Untested as untested:
        return Verdict(reason=str(untested))


class _Experiments:
    """With nothing found these take 12 runs at most: 3 to begin, then 2, 3 and 4.

    A pooled output adds two, where one to begin and those with left padding are not needed.
    """

    def __init__(self, graph: Graph, runner: Runner) -> None:
        self._graph, self._runner = graph, runner
        self._inputs = Inputs(graph.structure, runner.example)
        if not any(each.can_vary for each in self._inputs.by_label.values()):
            raise Untested("No input has values that can be varied.")
        tensors = graph.structure.tensors
        made = {tensors[name].dtype for op in graph.ops for name in op.outputs}
        halves = [getattr(torch, name) for name in made & {"float16", "bfloat16"}]
        rounding = max([_ROUNDING, *(_ROUNDING_EPSILONS * torch.finfo(h).eps for h in halves)])
        # Without regrouping, kernels see the same rows in the same places and round alike.
        regroups = any(op.name in _REGROUPS for op in graph.ops)
        regroups |= any(tensor.dynamic_dims for tensor in graph.tensors)
        self._tolerance = rounding if regroups else _ROUNDING
        self._beyond_rounding = _LEAK_FACTOR * rounding
        # The most that each output has moved in any trial.
        self._response: dict[str, float] = {}
        self._why_no_batch: str | None = None
        self._begin()

    def batch(self) -> Verdict:
        if self._why_no_batch:
            raise Untested(self._why_no_batch)
        inputs = self._inputs.by_label
        varied = {k: v.batch_dims[0] for k, v in inputs.items() if v.can_vary and v.batch_dims}
        # A loss has no batch dimension, and the scores of all pairs have two.
        dims = {label: axes.batch for label, axes in self._axes.items() if len(axes.batch) == 1}
        if not dims:
            raise Untested("No output has one result for each sample.")
        trials = []
        for sample in (0, _BATCH - 1):
            unchanged = {_BATCH: torch.arange(_BATCH, device="cpu") == sample}
            trials.append(self._compare(self._first, self._outputs, varied, unchanged, dims))
            if output := _first_leak(trials[-1]):
                text = f"Sample {sample} of the {output_name(output)} depends on other samples."
                if self._holds_along_other_dimension(output, varied):
                    raise Untested("The second dimension may be the batch. Name batch_dims.")
                return self._blame(trials[-1], output, text, self._excuse_batch)
        if self._pooled and (output := _first_leak(trial := self._with_others_padded())):
            text = f"Sample 0 of the {output_name(output)} depends on other samples' lengths."
            return self._blame(trial, output, text, _excuse_sampling)
        return _held(outcome for trial in trials for outcome in trial.outcomes.values())

    def causal(self) -> Verdict:
        varied = self._inputs.sequences()
        if not varied:
            raise Untested("No input is a sequence of tokens. For another kind, add --causal.")
        length = self._inputs.by_label[next(iter(varied))].length
        dims = {
            label: axes.lengths[length]
            for label, axes in self._axes.items()
            if len(axes.lengths.get(length, ())) == 1
        }
        if length < 2 or not dims:
            raise Untested("No output has one result for each of several positions.")
        trials = []
        # A leak inside blocks hides from a change that starts on a block's edge.
        for start in dict.fromkeys([min(length // 2 | 1, length - 1), length - 1, 1]):
            unchanged = {length: torch.arange(length, device="cpu") < start}
            trials.append(self._compare(self._first, self._outputs, varied, unchanged, dims))
            if output := _first_leak(trials[-1]):
                text = (
                    f"Positions before {start} of the {output_name(output)} depend on position "
                    f"{start} or later of {some(list(varied))}."
                )
                is_small = trials[-1].leakage[output] < self._beyond_rounding
                if is_small or expects_causal(self._graph.document):
                    return self._blame(trials[-1], output, text)
                self._check_repeats(trials[-1], output, self._runner.outputs(self._first))
                return Verdict(False, text)
        return _held(outcome for trial in trials for outcome in trial.outcomes.values())

    def padding(self) -> Verdict:
        """Test the side on which the example is padded, or else both.

        A sound model may need one side: the first token's pooling needs the right, and the last's
        the left. Only a causal model must bear the left, since generation pads there.
        """
        masks = self._inputs.masks
        if not masks:
            raise Untested("No input is a padding mask, such as attention_mask.")
        side = masks[0].side or "right"
        usual, left = self._padded(side, flipped=False), None
        if not masks[0].side and (_first_leak(usual) or self._expects_left_padding):
            with suppress(Untested):
                left = self._padded("left", flipped=False)
        for output, outcome in usual.outcomes.items():
            on_left = left and left.outcomes.get(output)
            if outcome == "leaks" and on_left != "held":
                return self._blame_padding(usual, output, side)
            if left and on_left == "leaks" and self._must_bear_left_padding(output):
                return self._blame_padding(left, output, "left")
        if _first_leak(usual):
            raise Untested(
                "It holds with padding on the left only. Pad the example as your data is."
            )
        cut = self._with_padding_cut(usual) if self._pooled and side == "right" else None
        if cut and (pooled := _first_leak(cut)):
            text = (
                f"The {output_name(pooled)} depends on how much padding there is. A position "
                "that is only multiplied by zero still counts in a mean, maximum or softmax."
            )
            return self._blame(cut, pooled, text, _excuse_sampling)
        return _held(usual.outcomes.values())

    def _begin(self) -> None:
        """Run a batch of three, and other sizes to see which dimensions of each output follow."""
        inputs, first, outputs = self._inputs.by_label, {}, None
        if not any(each.batch_dims and each.can_vary for each in inputs.values()):
            self._why_no_batch = "The inputs have no batch dimension in common. Name batch_dims."
        elif self._inputs.indexes_rows:
            self._why_no_batch = "An input picks rows, as a graph's edges do, so they are no batch."
        elif (outputs := self._try(first := self._inputs.first(_BATCH))) is None:
            self._why_no_batch = f"The model does not run on a batch of {_BATCH}."
        batch = None if outputs is None else _BATCH - 1
        if outputs is None:
            with inconclusive_on_error("On other values of its inputs, the model failed"):
                outputs = self._runner.outputs(first := self._inputs.first(None))
        self._first, self._outputs = first, outputs

        def resized(shorter: bool) -> Outputs | None:
            return self._try({k: inputs[k].resized(v, batch, shorter) for k, v in first.items()})

        others = resized(shorter=True) if any(each.length for each in inputs.values()) else None
        if others is None and self._inputs.swap_length_and_channels():
            others = resized(shorter=True)
            if others is None:
                self._inputs.swap_length_and_channels()
        is_shorter = others is not None
        if others is None and batch and (others := resized(shorter=False)) is None:
            self._why_no_batch = f"The model does not run on a batch of {batch}."
        others, lengths = others or outputs, {each.length for each in inputs.values()} - {0}
        self._axes = {
            label: self._axes_of(own.shape, others[label].shape, lengths, is_shorter)
            for label, own in outputs.items()
            if label in others and len(own.shape) == len(others[label].shape)
            if own.shape and self._counts(label)
        }
        self._expects_left_padding = any(map(self._must_bear_left_padding, self._axes))
        # The outputs with one result for each sample, where a mask gives the samples' lengths.
        self._pooled = [
            label
            for label, axes in self._axes.items()
            if self._inputs.masks and is_shorter and not self._expects_left_padding
            if len(axes.batch) == 1 and not any(axes.lengths.values())
        ]

    def _try(self, inputs: Batch) -> Outputs | None:
        try:
            return self._runner.outputs(inputs)
        except Exception as error:
            if isinstance(error, Untested) or is_out_of_memory(error):
                raise
            return None

    def _counts(self, label: str) -> bool:
        """Leave out losses, which may compare samples or positions, and sizes that data decides."""
        index = self._graph.structure
        for output in index.document.named_outputs or ():
            if output.name == label and output.tensor in index.producers:
                maker = index.document.ops[index.producers[output.tensor]]
                if LOSS.search(maker.name) or index.tensors[output.tensor].dynamic_dims:
                    return False
        return "loss" not in label

    def _axes_of(
        self, shape: tuple[int, ...], other: tuple[int, ...], lengths: set[int], shorter: bool
    ) -> _Axes:
        """Read an output's axes off the ratios of its shapes in two runs.

        (3, 16, 50) against (2, 15, 50) is (batch, length, 50), and (48,) against (30,) is both.
        """
        ratios = [Fraction(a, b) for a, b in zip(shape, other, strict=True)]
        of_batch = Fraction(_BATCH, _BATCH - 1)
        found = _Axes([dim for dim, ratio in enumerate(ratios) if ratio == of_batch], {})
        for length in lengths:
            if shorter:
                own = Fraction(length, other_length(length))
                dims = [dim for dim, ratio in enumerate(ratios) if ratio in (own, own * of_batch)]
                found.batch.extend(dim for dim in dims if ratios[dim] != own)
            else:  # The model takes no other length, so go by the size alone.
                dims = [
                    d for d in range(len(shape))[:2] if shape[d] == length and d not in found.batch
                ]
                dims = dims if len(shape) > 2 or len(self._outputs) == 1 else []
            found.lengths[length] = dims
        return found

    def _compare(
        self,
        before: Batch,
        outputs: Outputs,
        varied: dict[str, int],
        unchanged: Unchanged,
        dims: dict[str, list[int]],
    ) -> _Trial:
        """Change the inputs, and judge the outputs in `dims`. One with none must not move."""
        after = self._inputs.changed(before, varied, unchanged)
        with inconclusive_on_error("On other values of its inputs, the model failed"):
            results = self._runner.outputs(after)
        trial = _Trial(before, after, unchanged, outputs, {}, {})
        for label, own in dims.items():
            moved = sums.comparable_changes(outputs.get(label), results.get(label))
            if moved is None:
                trial.outcomes[label] = "unclear"
                continue
            if own:
                leak = sums.leakage([moved[dim] for dim in own], unchanged)
            elif self._moved_at_one_end(moved, self._axes[label], unchanged):
                continue
            else:
                leak = sums.largest(moved)
            trial.leakage[label] = leak
            response = self._response[label] = max(
                self._response.get(label, 0), sums.largest(moved)
            )
            if leak == math.inf:  # It was cut to another length, so positions do not line up.
                trial.outcomes[label] = "unclear"
            elif leak > _LEAK_FACTOR * self._tolerance:
                trial.outcomes[label] = "leaks"
            elif leak > self._tolerance:
                trial.outcomes[label] = "unclear"
            elif response > max(_ROUNDING, 30 * leak):  # An output that never moves shows nothing.
                trial.outcomes[label] = "held"
        return trial

    def _moved_at_one_end(self, moved: list[Tensor], axes: _Axes, unchanged: Unchanged) -> bool:
        """Recognise positions at another rate than the input's, as after a strided convolution."""
        real_end = 0 if next(iter(unchanged.values()))[0] else -1
        for dim, each in enumerate(moved):
            stayed = each <= self._tolerance
            if dim not in axes.batch and stayed[real_end] and int(stayed.diff().sum()) == 1:
                return len(moved) > 2 or 3 * int(stayed.sum()) >= len(stayed)
        return False

    def _padded(self, side: str, flipped: bool) -> _Trial:
        inputs, before = self._inputs.by_label, dict(self._first)
        varied: dict[str, int] = {}
        unchanged: Unchanged = {}
        for mask in self._inputs.masks:
            length, old = inputs[mask.label].length, before[mask.label]
            is_real = torch.arange(length, device="cpu") < real_length(length)
            unchanged[length] = is_real = is_real.flip(0) if side == "left" else is_real
            values = is_real == (mask.real != (flipped and not mask.is_certain))
            values = along(values, old, inputs[mask.label].length_dims[0])
            before[mask.label] = values.expand_as(old).to(old).contiguous()
            varied |= {label: inputs[label].length_dims[0] for label in mask.covers}
        dims = {}
        for label, axes in self._axes.items():
            own = [dim for length in unchanged for dim in axes.lengths[length]]
            if len(own) == 1 or (not own and len(axes.batch) == 1):
                dims[label] = own
        with inconclusive_on_error("With padding in its mask, the model failed"):
            outputs = self._runner.outputs(before)
        return self._compare(before, outputs, varied, unchanged, dims)

    def _with_others_padded(self) -> _Trial:
        """Pad all samples but the first, as `sum / mask.sum()` would notice."""
        after, unchanged = dict(self._first), torch.arange(_BATCH, device="cpu") == 0
        for mask in self._inputs.masks:
            each, old = self._inputs.by_label[mask.label], after[mask.label]
            is_early = torch.arange(each.length, device="cpu") < real_length(each.length)
            is_real = along(is_early, old, each.length_dims[0])
            is_real = is_real | along(unchanged, old, each.batch_dims[0])
            after[mask.label] = (is_real == mask.real).to(old)
        return self._compare_pooled(self._first, self._outputs, after, {_BATCH: unchanged})

    def _with_padding_cut(self, padded: _Trial) -> _Trial | None:
        """Run the real positions alone, as `(x * mask).mean(1)` would notice."""
        after = self._inputs.without_padding(padded.before)
        if after is None or self._inputs.searches_tokens:
            return None
        held = {k: v for k, v in padded.outputs.items() if padded.outcomes.get(k) == "held"}
        return self._compare_pooled(padded.before, held, after, {})

    def _compare_pooled(
        self, before: Batch, outputs: Outputs, after: Batch, unchanged: Unchanged
    ) -> _Trial:
        """Look for a large move, in the samples that are `unchanged` or else in any."""
        trial, results = _Trial(before, after, unchanged, outputs, {}, {}), self._try(after) or {}
        for label in self._pooled:
            if changes := sums.comparable_changes(outputs.get(label), results.get(label)):
                moved = changes[self._axes[label].batch[0]]
                leak = sums.leakage([moved], unchanged) if unchanged else sums.largest([moved])
                if max(_OTHER_KERNELS, self._beyond_rounding) < leak < math.inf:
                    trial.outcomes[label], trial.leakage[label] = "leaks", leak
        return trial

    def _must_bear_left_padding(self, output: str) -> bool:
        """A decoder that uses its mask only for a loss or for lengths counts on the right."""
        document = self._graph.document
        if not expects_causal(document) or not any(self._axes[output].lengths.values()):
            return False
        masked = self._inputs.masked_outputs()
        return has_causal_class(document) or masked is None or output in masked

    def _blame_padding(self, trial: _Trial, output: str, side: str) -> Verdict:
        masks = [mask.label for mask in self._inputs.masks]
        others = [k for k in self._inputs.by_label if re.search("mask|len", k) and k not in masks]
        if self._inputs.searches_tokens or others:
            clue = some(others) or "its tokens"
            raise Untested(f"The model may tell padding by {clue}, and not by {masks[0]} alone.")
        is_certain = all(mask.is_certain for mask in self._inputs.masks)
        if not is_certain and self._padded(side, flipped=True).outcomes.get(output) == "held":
            raise Untested(f"The example does not show which value of {masks[0]} is padding.")
        what = (
            "Real positions of the {} depend"
            if any(self._axes[output].lengths.values())
            else "The {} depends"
        )
        text = f"{what.format(output_name(output))} on what {some(masks)} marks as padding"
        return self._blame(trial, output, f"{text}, on the {side}.")

    def _blame(
        self,
        trial: _Trial,
        output: str,
        text: str,
        excuse: Callable[[Graph, Op], str | None] = lambda graph, op: None,
    ) -> Verdict:
        before, outputs = self._runner.traced(trial.before)
        self._check_repeats(trial, output, outputs)
        after, _ = self._runner.traced(trial.after)
        # A faint leak is fainter still where it starts.
        least = min(self._tolerance, trial.leakage[output] / 1000)
        at = sums.start_of_leak(before, after, output, trial.unchanged, least)
        if at is None:
            raise Untested("An output moved, but no op could be found that moved it.")
        op, tensors = before.ops[at], before.structure.tensors
        is_discrete = not any("float" in tensors[name].dtype for name in op.outputs)
        # Sorting tokens by expert mixes them all, and changes only how their sums are rounded.
        if (is_discrete or op.name in _REGROUPS) and trial.leakage[output] < 1000 * self._tolerance:
            raise Untested(f"An output moved a little, which rounding after {op.name} may explain.")
        if _CANCELS.search(op.name) and trial.leakage[output] < self._beyond_rounding:
            raise Untested(f"An output moved no more than rounding in {op.name} may explain.")
        if any("quantize" in name for name in (op.name, *op.aten)):
            raise Untested(f"{op.name} chooses its quantization scale from all of its input.")
        if _SAMPLES.search(op.name):
            raise Untested(f"The random numbers that {op.name} draws depend on the input.")
        if reason := excuse(before, op):
            raise Untested(reason)
        return self._runner.verdict_at(before, at, text)

    def _check_repeats(self, trial: _Trial, output: str, again: Outputs) -> None:
        old, new = trial.outputs[output], again.get(output)
        if (
            not new
            or old.shape != new.shape
            or sums.largest(sums.changes(old, new)) > self._tolerance
        ):
            raise Untested("The model gives different results for the same input and seed.")

    def _holds_along_other_dimension(self, output: str, varied: dict[str, int]) -> bool:
        """Recognise a sequence-first model whose axes were lost behind an op with no rule."""
        label = next(iter(varied))
        example = self._inputs.by_label[label].example
        is_sequence = example.dim() > 2 or (example.dim() == 2 and not example.is_floating_point())
        # The inputs of transformers' models always have the batch first.
        is_named = self._graph.document.batch_dims is not None or label == "input_ids"
        if is_named or varied[label] or not is_sequence or 1 in example.shape[:2]:
            return False
        size = example.shape[1]
        dims = [dim for dim, own in enumerate(self._outputs[output].shape[:2]) if own == size]
        dims = [dim for dim in dims if dim not in self._axes[output].batch]
        unchanged = {size: torch.arange(size, device="cpu") == size - 1}
        trial = self._compare(self._first, self._outputs, {label: 1}, unchanged, {output: dims})
        return bool(dims) and trial.outcomes.get(output) == "held"

    def _excuse_batch(self, run: Graph, op: Op) -> str | None:
        """Say why the op may be meant to mix along the dimension that was taken for the batch."""
        document = self._graph.document
        if "batch_norm" in op.name and document.mode == "train" and len(op.inputs) > 3:
            return "A batch norm stays in training mode, as in an exported program."
        if document.batch_dims is not None:
            return None
        ranks = [len(run.structure.tensors[name].shape) for name in op.inputs[:1]]
        varied = [each for each in self._inputs.by_label.values() if each.can_vary]
        is_one_text = len(varied) == 1 and varied[0].choices and varied[0].example.dim() == 1
        if is_one_text or (_SEQUENCE_LAYERS.search(op.name) and ranks == [2]):
            return f"{op.name} takes the input for one sequence. If it is a batch, name batch_dims."
        return None


def _excuse_sampling(run: Graph, op: Op) -> str | None:
    if any(_SAMPLES.search(name) for each in run.ops for name in (each.name, *each.aten)):
        return "The model draws random numbers, which other lengths may change."
    return None


def _first_leak(trial: _Trial) -> str | None:
    return next((label for label, outcome in trial.outcomes.items() if outcome == "leaks"), None)


def _held(outcomes: Iterable[Outcome]) -> Verdict:
    found = set(outcomes)
    if "unclear" in found:
        raise Untested("An output had NaN, changed its shape, or moved as little as rounding may.")
    if not found:
        raise Untested("No output that could be judged responds to the inputs.")
    return Verdict(True)
