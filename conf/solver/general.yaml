steps: 1024
chains: 8
stop: rules
backend: auto
noise_scale: 1.0
feedback_scale: 1.0
variety: 0.5
exploration: 3.0
spell: 256
members_per_step: 48
growth: 8
regime:  # where `python -m enso.tune` starts. The shipped weights hold what it ended with
  noise: [0.07, 0.12]
  hold: [1.5, 0.8]
  gain: [0.87, 0.9]
  recoil: [0.05, 0.05]
  focus: [1.4, 0.8]
  strain: [0.3, 0.2, 0.3]
  press: 1.5
  strain_time: 80.0
  limit: 60.0
  lasting: [0.0, 0.0, 0.0]
  lasting_time: 1000.0
  boost: 0.0
