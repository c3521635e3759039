#!/usr/bin/env bash
# The commands behind general.safetensors and general9.safetensors. They take about four hours of one core.
set -euo pipefail

python -m enso.train +experiment=general hydra.run.dir=outputs/general
python -m enso.tune checkpoint=outputs/general out=a.safetensors
python -m enso.tune checkpoint=a.safetensors traps=20 minutes=11 rate=0.07 seed=1 out=b.safetensors
structured="specialist=structured data=structured growth=1" uniform="specialist=uniform data=uniform growth=1"
python -m enso.tune checkpoint=b.safetensors $structured 'lasting=[0.02,0.02,0.03]' minutes=6 heat=0.15 rate=0.2 out=c.safetensors
python -m enso.tune checkpoint=c.safetensors $structured search=repair minutes=2.5 heat=0.05 rate=0.25 out=d.safetensors
python -m enso.tune checkpoint=d.safetensors $uniform search=repair minutes=3 rate=0.25 out=e.safetensors
uniform="$uniform exploration=0"
python -m enso.tune checkpoint=e.safetensors $uniform stretch=4 minutes=11 heat=0.05 rate=0.1 out=f.safetensors
python -m enso.tune checkpoint=f.safetensors $uniform stretch=3 boost=0.08 minutes=10 heat=0.04 rate=0.06 out=g.safetensors
python -m enso.tune checkpoint=g.safetensors $uniform data.mix.sat5=null minutes=4 heat=0.04 rate=0.07 out=h.safetensors
python -m enso.tune checkpoint=h.safetensors data=tuning_large traps=12 minutes=32 heat=0.5 rate=0.05 seed=3 out=i.safetensors
latin="specialist=latin data=latin growth=8"
python -m enso.tune checkpoint=i.safetensors $latin minutes=16 heat=0.4 rate=0.08 out=j.safetensors
python -m enso.tune checkpoint=j.safetensors $latin data.mix.larger=null minutes=8 heat=0.25 rate=0.04 seed=1 out=k.safetensors
python -m enso.tune checkpoint=k.safetensors specialist=graph data=graphs search=repair minutes=6 heat=0.15 rate=0.15 \
    'repair={jitter:0.406,tabu:3.05,increment:0.523,memory:68.6,uphill:1.9,credit:0.892}' out=l.safetensors
large="specialist=large data=large"
python -m enso.tune checkpoint=l.safetensors $large minutes=24 heat=0.4 rate=0.1 out=m.safetensors
python -m enso.tune checkpoint=m.safetensors $large search=repair minutes=24 heat=0.25 rate=0.15 out=general.safetensors
python -m enso.tune checkpoint=b.safetensors data=tuning9 traps=14 minutes=3 heat=0.01 rate=0.04 seed=2 out=general9.safetensors

# Tuning is noisy and goes by the clock, so these give other numbers each time. The shipped file also differs so:
# - The first tuning had `solver.members_per_step=1`.
# - How the restarts grow was chosen before the tuning on `tuning_large`, on generated Latin squares, graphs, Sudokus
#   and killers. Those included killers of about 17 cages, made to resemble the hardest of the scored set.
# - The tunings before that one had restarts that do not grow.
# - The structured replies saw no `labelling`, and no plans of one move at a time.
# - The uniform repair, and the first three minutes of the uniform replies, also saw planted formulas of 250 to 1,600
#   variables. A repair that is tuned on small formulas alone is slow on large ones.
# - The uniform tunings of 11 and 10 minutes were each two runs, the second at a lower rate.
# - So was that of the large replies. Its first 12 minutes were on 59 other generated formulas, of 500 to 2,200
#   variables.
# - The formulas of `large.yaml` were those that the local search solved, where the generator keeps those that a
#   random walk solves.

# The controls beside the weights:
# - `local_search.json`: `python -m enso.tune search=control`, and then with `data=tuning_large heat=0.5 rate=0.05
#   seed=3`, and `tactics=` less the formulas that it lacks. Minutes of one core: 31, and then 32.
# - `local_search_latin.json`, for tight Latin squares: `python -m enso.tune search=control data=latin
#   'tactics=[[smaller,larger]]' heat=0.25 rate=0.15`. Minutes of one core: 24.
# - `local_search_small.json`, for uniform formulas of up to 400 variables: The uniform `search=repair`, copied out of
#   the weights. Minutes of one core: 16. The last 6 gained nothing on 250 variables.
# - `propagation.safetensors`: `python -m enso.tune search=propagation growth=1`, then on `tuning_large`, and with
#   each `specialist`. Minutes of one core: 63, with 34 more for formulas, 24 for large ones and 24 for Latin squares.
#   Its repairs are `general`'s. Of 1, 2 and 8, that `growth` did best on generated problems, and 8 on Latin squares.
# - `gibbs.json`: `python -m enso.tune search=gibbs`. Minutes of one core: 20, all on the 9 x 9 puzzles, which had an
#   eighth of the general model's time.
# On other formulas, the local search has the tactic of `general`'s repair. On graphs, that takes the place of the
#   first of its three.
# No control saw the traps, which are mined against the general model, or the last three families of
#   `tuning_large.yaml`.
