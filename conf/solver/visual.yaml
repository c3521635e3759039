defaults: [factor, _self_]

steps: 256
chains: 8
select: vote
feedback_scale: 0.0
