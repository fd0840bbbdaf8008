"""Tuning the memory allocator for training. Importing fishjax leaves it alone."""

import ctypes
import platform

_TRIM_THRESHOLD, _MMAP_MAX, _ARENA_MAX = -1, -4, -8  # From glibc's malloc.h.


def reuse_memory() -> None:
    """Makes glibc keep freed memory. Call it before any threads start.

    By default glibc returns each large buffer to the system, and page faults then take a third of
    a training step. Do not use this while streaming video, where the heap would keep growing.
    """
    if platform.libc_ver()[0] == "glibc":
        for setting, value in ((_ARENA_MAX, 1), (_MMAP_MAX, 0), (_TRIM_THRESHOLD, 2**31 - 1)):
            ctypes.CDLL(None).mallopt(setting, value)
