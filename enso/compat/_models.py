"""Former names of `enso.models`."""

from enso.models.general import Modulation
from enso.tasks.sudoku.rules import CLASSIC

Manner = Modulation
rules = CLASSIC  # of a model that was built by hand, and set none
