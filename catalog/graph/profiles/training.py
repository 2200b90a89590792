"""What optimizers and `fully_shard` add to a pass, worked out from the sizes of its weights."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from catalog.graph.document import Document
from catalog.graph.profiles.document import Allocation, Optimizer, Part, Weight

_LISTS = {"ModuleList", "Sequential"}
# torchao and bitsandbytes quantize the state of tensors this large, with a float32 scale for each
# group. torchao also keeps a table of 256 floats with each.
_8BIT_FROM, _8BIT_GROUP, _8BIT_TABLE = 4096, 256, 1024


class Update(NamedTuple):
    """What an optimizer keeps between steps, and the most that its update takes on top."""

    state: int
    temporaries: int


def share(weight: Weight, gpus: int) -> Weight:
    """Return one GPU's part. Rows are padded, so 8 experts on 16 GPUs take an eighth on each."""
    whole = max(weight.rows, 1)
    rows = -(-whole // gpus)
    count, size = (total * rows // whole for total in (weight.count, weight.bytes))
    return Weight(weight.module, rows, count, size, weight.trained)


def update_bytes(optimizer: Optimizer, weights: Sequence[Weight], *, on_gpu: bool) -> Update:
    trained = [weight for weight in weights if weight.trained]
    sizes = [weight.bytes for weight in trained]
    if optimizer == "sgd":
        return Update(sum(sizes), 0)
    if optimizer == "adamw_8bit":
        return Update(2 * sum(map(_8bit_bytes, trained)), 0)
    state = 2 * sum(sizes) + 4 * len(sizes)  # Two averages and a count of steps.
    if optimizer == "adamw_fused":
        return Update(state, 0)
    if on_gpu:  # All square roots are taken at once.
        return Update(state, sum(sizes))
    # One weight at a time: a square root and a quotient, beside the last weight's quotient.
    return Update(state, max((last + 2 * size for last, size in pairwise([0, *sizes])), default=0))


def _8bit_bytes(weight: Weight) -> int:
    if weight.count < _8BIT_FROM or weight.count % _8BIT_GROUP:
        return weight.bytes
    return weight.count + 4 * weight.count // _8BIT_GROUP + _8BIT_TABLE


def sharded_blocks(graph: Document, weights: Sequence[Weight]) -> list[int]:
    """Return, for each module, the block that it is sharded with. 0 is the root.

    The blocks are those that `fully_shard` was applied to. In any other model they are the items of
    its outermost lists, such as `model.layers.0`.
    """
    positions = {module.path: at for at, module in enumerate(graph.modules)}
    wrapped = {m.path for m in graph.modules if "FSDPModule" in m.bases}
    blocks = [0]
    for at, module in enumerate(graph.modules[1:], 1):
        above = positions.get(module.path.rpartition(".")[0], 0)
        parent = graph.modules[above]
        if wrapped:
            inside = f"{module.path}."
            begins = module.path in wrapped and not any(p.startswith(inside) for p in wrapped)
        else:
            # A list of lists, such as a list of stages, is looked into.
            is_list = "ModuleList" in (module.type, *module.bases)
            begins = not _LISTS.isdisjoint((parent.type, *parent.bases)) and not is_list
        blocks.append((above < at and blocks[above]) or (at if begins else 0))
    with_weights = {blocks[weight.module] for weight in weights}
    return [block if block in with_weights else 0 for block in blocks]


class Sharding:
    """Rewrites a timeline into that of one GPU, with the buffers that `fully_shard` makes.

    While block 5 runs, one GPU holds its share of every weight, and also:

        forward   the root's weights, block 5's, and the buffer that block 5 was gathered in
        backward  the root's weights, block 5's and their gradients, block 4 being gathered, and
                  block 6's gradients being scattered
    """

    def __init__(self, graph: Document, weights: Sequence[Weight], gpus: int) -> None:
        self._blocks = sharded_blocks(graph, weights)
        self._gpus = gpus
        # For each block, one GPU's bytes of its weights, and of those that train.
        self._shares: Counter[int] = Counter()
        self._trained: Counter[int] = Counter()
        for weight in weights:
            size = share(weight, gpus).bytes
            self._shares[self._blocks[weight.module]] += size
            self._trained[self._blocks[weight.module]] += size if weight.trained else 0
        self._removed = sum(weight.bytes for weight in weights) - self._shares.total()
        self.allocations: list[Allocation] = []
        self.sizes: list[int] = []
        self._backward = False
        # The buffers in use, by block or by name.
        self._whole: dict[int, Allocation] = {}
        self._gradients: dict[int, list[Allocation]] = defaultdict(list)
        self._gathering: Allocation | None = None
        self._scattering: Allocation | None = None

    def rewrite(self, allocations: Sequence[Allocation], sizes: Sequence[int]) -> None:
        owners = self._owners(allocations)
        forward = dict.fromkeys(o for o, a in zip(owners, allocations, strict=True) if o)
        before = {later: earlier for earlier, later in pairwise([*forward, 0])}
        self._add(0, "", "weights", max(0, sizes[0] - self._removed))
        self._enter(0, None)
        freed_at: dict[int | None, list[Allocation]] = defaultdict(list)
        block = 0
        for at, old in enumerate(allocations[1:], 1):
            self._free(*freed_at.pop(at, ()))
            turns = old.backward and not self._backward
            if block and (owners[at] != block or turns):
                self._leave(block)
            if turns:
                self._backward = True
                self._free(self._gathering)
                self._gathering = self._gather(before[0]) if before else None
            if owners[at] and (owners[at] != block or turns):
                self._enter(owners[at], before.get(owners[at]))
            block = owners[at]
            new = self._add(old.module, old.kernel, old.part, sizes[at], old.op)
            freed_at[old.freed].append(new)
            if old.part == "gradients":
                self._gradients[self._blocks[old.module]].append(new)
        self._free(*freed_at.pop(len(allocations), ()))
        for last in dict.fromkeys((block, 0)):
            self._leave(last)
        self._free(self._gathering, self._scattering)

    def _owners(self, allocations: Sequence[Allocation]) -> list[int]:
        """A block goes on running while it calls a module that lives outside it."""
        owners = [self._blocks[allocation.module] for allocation in allocations]
        inside = [at for at, owner in enumerate(owners) if owner]
        for start, end in pairwise(inside):
            same_pass = allocations[start].backward == allocations[end].backward
            if owners[start] == owners[end] and same_pass:
                owners[start:end] = [owners[start]] * (end - start)
        return owners

    def _enter(self, block: int, earlier: int | None) -> None:
        if not (self._backward and self._gathering and self._gathering.module == block):
            last, self._gathering = self._gathering, self._gather(block)
            self._free(last)
        self._whole[block] = self._gather(block)
        if self._backward:
            self._free(self._gathering)
            self._gathering = self._gather(earlier) if earlier else None

    def _leave(self, block: int) -> None:
        self._free(self._whole.pop(block))
        if gradients := self._gradients.pop(block, None):
            size = self._trained[block]
            self._free(self._scattering)
            self._scattering = self._add(
                block, "reduce_scatter", "sharding_buffers", size * self._gpus
            )
            self._free(*gradients)
            self._add(block, "reduce_scatter", "gradients", size)

    def _gather(self, block: int) -> Allocation:
        return self._add(block, "all_gather", "sharding_buffers", self._shares[block] * self._gpus)

    def _add(
        self, module: int, kernel: str, part: Part, size: int, op: int | None = None
    ) -> Allocation:
        allocation = Allocation(module, op, kernel, self._backward, part, None, len(self.sizes))
        self.allocations.append(allocation)
        self.sizes.append(size)
        return allocation

    def _free(self, *allocations: Allocation | None) -> None:
        for allocation in allocations:
            if allocation is not None and allocation.freed is None:
                allocation.freed = len(self.allocations)
