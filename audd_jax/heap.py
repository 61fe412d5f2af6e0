"""glibc's heap, set up so that large arrays which come and go cost neither time nor memory."""

import ctypes
import platform
from functools import cache

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # from malloc.h
_ROOM = 2**28  # bytes, of which only those that come to be used take memory


@cache
def _glibc() -> ctypes.CDLL | None:
    if platform.libc_ver()[0] != "glibc":
        return None
    library = ctypes.CDLL(None)
    library.malloc.restype, library.free.argtypes = ctypes.c_void_p, [ctypes.c_void_p]
    return library


def keep_freed_memory() -> None:
    """XLA:CPU frees a step's workspace after each step, and glibc would unmap it.

    Faulting those pages in again costs a third of the step. So it is with a video's frames.
    """
    if glibc := _glibc():
        glibc.mallopt(_M_MMAP_MAX, 0)
        glibc.mallopt(_M_TRIM_THRESHOLD, -1)


def return_freed_memory() -> None:
    if glibc := _glibc():
        glibc.malloc_trim(0)


@cache
def leave_room_for_small_blocks() -> None:
    """Makes a gap below the heap's top, which later workspaces then have to themselves.

    One small block above a workspace would make the next larger one start beyond both.
    """
    if glibc := _glibc():
        gap, _fence = glibc.malloc(_ROOM), glibc.malloc(_ROOM)
        glibc.free(gap)
