defaults: [factor, _self_]

steps: 64
chains: 8
select: learned
