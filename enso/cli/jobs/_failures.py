"""Failures that torch reports with a traceback, and that a user can put right."""

import re

_NO_MEMORY = re.compile(r"out of memory|can't allocate memory|not enough memory|Unable to allocate|bad_alloc", re.I)
_LOST_RANK = re.compile(
    r"Connection (closed|reset) by peer|Broken pipe|remote process exited|NCCL (error|communicator)"
)


def explain_failure(error: Exception) -> str | None:
    if isinstance(error, MemoryError) or _NO_MEMORY.search(str(error)):
        return (
            "There is not enough memory. Lower data.micro_batch_size, which leaves the update the same, or for "
            "validation and testing, eval.batch_size. Saved checkpoints are whole."
        )
    if _LOST_RANK.search(str(error)):
        return (
            "Another rank has died or cannot be reached. Its own output says why; with none, it may have been killed "
            "for lack of memory. Saved checkpoints are whole, so the run can be resumed."
        )
    if re.search(r"DataLoader worker.*(killed|exited)", str(error)):
        return "A loader's worker was killed, perhaps for lack of memory. Resume with a lower data.num_workers."
    return None
