steps: 1024
chains: 8
stop: rules  # what ends a chain and chooses among them: rules, or the learned energy
backend: auto  # fused, torch, or auto: fused
noise_scale: 1.0
feedback_scale: 1.0
variety: 0.5  # how far the chains' hyperparameters lie apart in a plain restart; 0 turns it off
exploration: 3.0  # likewise, in an exploring one
spell: 256  # the most steps of the shortest restart
members_per_step: 48  # below that, it has a step for each so many group members
growth: 8  # how many times as long restarts become while a large problem stays unsolved; 1 turns that off
regime:  # where `python -m enso.tune` starts. The shipped weights hold what it ended with
  noise: [0.07, 0.12]  # a pair moves from its first value to its second over a restart
  hold: [1.5, 0.8]  # the pull towards the current choices
  gain: [0.87, 0.9]  # of the replies
  recoil: [0.05, 0.05]  # the share of a member's cavity that is taken back
  focus: [1.4, 0.8]  # the soft maximum's sharpness
  strain: [0.3, 0.2, 0.3]  # the penalty that each kind of group builds from its energy, and that lifts its members if none is chosen
  press: 1.5  # its scale where too many are
  strain_time: 80.0  # the steps over which it fades
  limit: 60.0  # on a reply
  lasting: [0.0, 0.0, 0.0]  # a weight that outlasts restarts. Tuning found a use for it only on structured formulas
  lasting_time: 1000.0
  boost: 0.0  # a lifting penalty also multiplies the group's replies. Tuned only on uniform formulas
# `enso.tune` adds `specialists`, `repair`, and `repair_share`, which is the repair's time over a restart's.
# A specialist's `stretch` multiplies its restarts' length. On its form, its `repair` replaces the usual one, as do its
# `regime`, `exploration` and `growth` unless they are null. `+solver.specialists=[]` removes them all.
