"""Python's cycle collector, set for a daemon."""

import gc

# With the default of 700, every model request that is in flight is scanned again and again, though runs make
# next to no cycles. At a thousand runs that is a quarter of the daemon's CPU.
_ALLOCATIONS_BETWEEN_SCANS = 100_000
# Imports do leave cycles behind, and the sooner those go, the more of their memory is used again.
_WHILE_STARTING = 5000


def tune_for_start() -> None:
    gc.set_threshold(_WHILE_STARTING)


def tune() -> None:
    gc.set_threshold(_ALLOCATIONS_BETWEEN_SCANS)
