#!/usr/bin/env bash
# A real requeue on a throwaway one-node cluster. Needs root, and Debian's slurm-wlm, munge and iproute2.
# A sweep of two-rank jobs runs as an array. The first gets the warning signal, saves, is requeued alone, and must end as
# one that was never stopped. The second loses a rank, and must fail at once.
set -euo pipefail

if [ -z "${ENSO_ISOLATED:-}" ]; then  # its own loopback and process tree, so no daemon outlives this script
    ENSO_ISOLATED=1 exec unshare --net --uts --pid --fork --mount-proc "$0" "$@"
fi
ip link set lo up
ip address add 127.0.0.2/8 dev lo  # with 127.0.0.1 alone, SLURM's name lookup finds no IPv4
hostname localhost
python=${PYTHON:-python}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
chmod 755 "$work"
cd "$work"

mungekey --create --keyfile munge.key
munged --force --key-file "$work/munge.key" --socket "$work/munge.socket" --pid-file "$work/munge.pid" \
    --log-file "$work/munge.log" --seed-file "$work/munge.seed"
export SLURM_CONF=$work/slurm.conf
cat > slurm.conf <<CONF
ClusterName=enso
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$work/munge.socket,cred_expire=10
StateSaveLocation=$work/state
SlurmdSpoolDir=$work/spool
SlurmctldPidFile=$work/slurmctld.pid
SlurmdPidFile=$work/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SlurmdParameters=config_overrides
NodeName=localhost NodeAddr=127.0.0.1 CPUs=2 RealMemory=8000
PartitionName=main Nodes=ALL Default=YES State=UP
CONF
slurmctld
slurmd -N localhost

recipe=(+experiment=smoke trainer.devices=2 trainer.threads=1 trainer.compile=false data.batch_size=4
    trainer.max_steps=150 trainer.checkpoint_every_n_steps=20)
"$python" -m enso.train -m "${recipe[@]}" seed=0,1 hydra.sweep.dir=sweep hydra/launcher=slurm \
    hydra.launcher.gpus_per_node=null hydra.launcher.cpus_per_task=1 hydra.launcher.mem_gb=4 2> sweep.log &
sweep=$!
saved() { until [ -f "sweep/$1/checkpoints/last.ckpt" ]; do kill -0 $sweep || { cat sweep.log; exit 1; }; sleep 0.1; done; }
saved 0
array=$(squeue --noheader --format=%F | head -n 1)
scancel --signal=USR2 "${array}_0"
saved 1
for process in $(pgrep -f "enso.train resume=.*sweep/1"); do  # this namespace holds only our own
    if grep -qz '^SLURM_PROCID=1$' "/proc/$process/environ"; then kill -9 "$process"; fi
done
waited=0
until scontrol show job "${array}_1" | grep -q JobState=FAILED; do [ $((waited += 1)) -lt 60 ]; sleep 1; done
echo "The job with a crashed rank failed within $waited s."
scontrol update "jobid=${array}_0" StartTime=now 2>/dev/null || true
wait $sweep && exit 1
grep "1 of 2 jobs failed: 1" sweep.log
scontrol show job "${array}_1" | grep -q Restarts=0

grep -E "Stopped at|Continuing from" sweep/0/train.log
grep -q "Continuing from" sweep/0/train.log
"$python" -m enso.train "${recipe[@]}" hydra.run.dir=whole >/dev/null
"$python" - <<'CHECK'
import torch

states = [torch.load(f"{run}/checkpoints/last.ckpt", weights_only=True)["state_dict"] for run in ("sweep/0", "whole")]
torch.testing.assert_close(*states, rtol=0, atol=0)
print("The requeued job ended with the same weights as one that was never stopped.")
CHECK
