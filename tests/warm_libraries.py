"""What `warm_start`'s server does once, so that no child has to."""

import weakref

from numba.core.registry import cpu_target

cpu_target.target_context.refresh()  # or the first kernel that is loaded does it
for finalizer in list(weakref.finalize._registry):  # torch would take its operators apart at each exit
    finalizer.atexit = False
