#!/usr/bin/env bash
# The general model's table in docs/general.md.
#   benchmarks/any_problem.sh DATA [flags of `enso benchmark`]
# PART=formulas, killer, covers, largest or one_core chooses other sets, and another file for the results.
set -euo pipefail
python=${PYTHON:-python}
out=$PWD/benchmarks/any_problem${PART:+_$PART}.json
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
ln -s "$(realpath "$1")" "$work/DATA"
cd "$work"

"$python" - > sudoku25.txt <<'MAKE'
import numpy as np

from enso.tasks.sudoku.rules import to_text
from enso.tasks.grid import Sudoku

random = np.random.default_rng(2025)  # a seed that neither training nor tuning uses
for _ in range(20):
    print(to_text(Sudoku(5, 5).generate(random, 0, 0.45)[0].clues))
MAKE

p=DATA/problems
sets=(DATA/extreme_1k.csv:rows=201-1000 "$p/sudoku16/top44" sudoku25.txt "$p/qwh30" "$p/color")
case ${PART:-} in
formulas) sets=("$p/satlib/structured" "$p/satlib/large" "$p/satlib/uf100-430" "$p/satlib/uf250-1065" "$p/satlib/flat200-479") ;;
killer) sets=("$p/killer/killer.jsonl") ;;
covers) sets=("$p/dlx") ;;
one_core) sets=("$p/satlib/uf250-1065") ;;
largest) sets=("$p/qwh" "$p/sudoku25/frisch.txt") ;;
esac
"$python" -m enso benchmark --checkpoint general --seconds 10 --out results.json "${@:2}" -- "${sets[@]}"
"$python" -m json.tool --compact results.json "$out"
