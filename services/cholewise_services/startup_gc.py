"""Garbage collection during start-up, whose imports allocate many objects and free few."""

import gc

_DEFAULT_THRESHOLD = gc.get_threshold()
_STARTUP_THRESHOLD = 1_000_000


def defer_collection() -> None:
    gc.set_threshold(_STARTUP_THRESHOLD)


def resume_collection() -> None:
    """Restore the threshold, and exempt the existing objects, which each full collection would otherwise traverse."""
    gc.freeze()
    gc.set_threshold(*_DEFAULT_THRESHOLD)
