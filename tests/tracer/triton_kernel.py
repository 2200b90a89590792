"""A raw kernel. It has a module of its own because only GPU builds of torch bring Triton."""

import triton
import triton.language as tl


@triton.jit
def double(source, target, size: tl.constexpr):
    offsets = tl.arange(0, size)
    tl.store(target + offsets, tl.load(source + offsets) * 2)
