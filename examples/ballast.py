"""Stands in for real work in the examples."""

import time

MEBIBYTE = 2**20


def hold(mebibytes: int) -> int:
    """Keep this much memory resident for half a second, and return how much that was."""
    # Not zeros: the kernel hands those out without making them resident.
    ballast = b"x" * (mebibytes * MEBIBYTE)
    time.sleep(0.5)
    return len(ballast) // MEBIBYTE
