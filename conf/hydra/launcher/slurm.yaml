# python -m enso.train -m hydra/launcher=slurm hydra.launcher.partition=NAME trainer.devices=4
defaults:
  - submitit_slurm

nodes: ${trainer.num_nodes}
# With trainer.devices=auto, as in trainer=ddp, there is a task for each of gpus_per_node.
tasks_per_node: ${enso_count:${trainer.devices},${.gpus_per_node}}
gpus_per_node: ${enso_count:${trainer.devices}}  # null for a CPU partition
cpus_per_task: 4
mem_gb: 32
timeout_min: 240
signal_delay_s: 180  # time to finish an update and save, before the requeue
max_num_timeout: 20
