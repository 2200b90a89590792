"""What several checks need to know about one run."""

from functools import cached_property

from catalog.graph.analysis.findings.liveness import dead_ops, idle_modules
from catalog.graph.analysis.index import GraphIndex
from catalog.graph.formatting import counted


class Run:
    def __init__(self, index: GraphIndex) -> None:
        self.index = index
        self.document = index.document

    @cached_property
    def idle(self) -> set[str]:
        """The modules that never ran."""
        return idle_modules(self.index)

    @cached_property
    def dead(self) -> set[int]:
        """The ops whose results are thrown away. None is known to be if nothing was returned."""
        return dead_ops(self.index) if self.document.outputs else set()

    @cached_property
    def why_no_gradients(self) -> str | None:
        """Why this run says nothing about gradients, if it does not."""
        backward = self.document.backward
        if backward is None:
            return (
                "the graph has no backward pass. Trace with backward=True, outside inference mode."
            )
        if backward.ops or not backward.unreached:
            return None
        unreached = set(backward.unreached)
        modes = {op.grad_enabled for op in self.document.ops if not unreached.isdisjoint(op.used)}
        if modes == {False}:
            return "they were switched off. Trace or record a run outside no_grad."
        # Token ids or class indexes are what inference should return. In training it is a finding.
        if self.document.mode == "eval":
            return "no output has one. Trace in train mode, or record the loss too."
        return None

    def lost_gradients(self, count: int) -> str:
        """Return the sentence that adds parameters without a gradient to another finding."""
        if not count or (self.document.version > 1 and self.why_no_gradients):
            return ""
        return f" No gradient reaches {counted(count, 'trainable parameter')} there."
