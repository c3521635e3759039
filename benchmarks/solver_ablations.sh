#!/usr/bin/env bash
# The shipped model with parts of its solver turned off or added.
#   benchmarks/solver_ablations.sh FILE
set -euo pipefail

for change in solver.noise_scale=0.6 solver.consistency_weight=0.1 solver.consistency_weight=1 solver.constraint_weight=0.01; do
    echo "$change"
    "${PYTHON:-python}" -m enso.eval checkpoint=shipped data=file "data.path=$1" data.limit=200 solver.steps=256 \
        solver.backend=torch "$change" | grep -E "Puzzles right|Blank cells"
done
