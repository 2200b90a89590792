"""Counting NVIDIA GPUs without torch."""

import subprocess
import sys

# The driver's own count obeys CUDA_VISIBLE_DEVICES and MIG, so its numbers are torch's.
_COUNT = """
import ctypes
cuda, count = ctypes.CDLL("libcuda.so.1"), ctypes.c_int()
if cuda.cuInit(0) == 0:
    cuda.cuDeviceGetCount(ctypes.byref(count))
print(count.value)
"""


def gpu_devices() -> list[str]:
    """Return `cuda:N` for each GPU. A child asks, since a broken driver can hang or crash."""
    try:
        printed = subprocess.check_output(
            [sys.executable, "-I", "-S", "-c", _COUNT], stderr=subprocess.DEVNULL, timeout=60
        )
        return [f"cuda:{index}" for index in range(int(printed))]
    except (subprocess.SubprocessError, ValueError):
        return []
