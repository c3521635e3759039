"""Loading the large libraries."""

import gc
import importlib
import sys


def import_lightning() -> None:
    """It makes many objects and no garbage, so the collector would only slow the start and the exit."""
    if "lightning" in sys.modules:
        return
    gc.disable()
    try:
        importlib.import_module("lightning")
    finally:
        gc.freeze()
        gc.enable()
