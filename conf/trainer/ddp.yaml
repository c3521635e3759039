defaults: [default, _self_]

devices: auto
strategy: ddp
