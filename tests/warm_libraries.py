"""What `warm_start`'s server does once, so that no child has to."""

import weakref

import torch
from numba.core.registry import cpu_target
from torch.utils.flop_counter import FlopCounterMode

cpu_target.target_context.refresh()  # or the first kernel that is loaded does it
with FlopCounterMode(display=False):
    torch.ones(1, 1) @ torch.ones(1, 1)
for finalizer in list(weakref.finalize._registry):  # torch would take its operators apart at each exit
    finalizer.atexit = False
