"""What `warm_start`'s server does once, so that no child has to."""

import weakref

from numba.core.registry import cpu_target

from enso.engine import open_engine
from enso.search.driver import compile_search

cpu_target.target_context.refresh()  # or the first kernel that is loaded does it
compile_search(open_engine("general").weights.units, True, True)
for finalizer in list(weakref.finalize._registry):  # torch would take its operators apart at each exit
    finalizer.atexit = False
