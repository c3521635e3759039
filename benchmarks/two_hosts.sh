#!/usr/bin/env bash
# Trains one model on two hosts: two network namespaces, joined by a virtual cable. Needs root.
#   benchmarks/two_hosts.sh RUN_FOLDER [overrides]
set -euo pipefail

if [ -z "${ENSO_ISOLATED:-}" ]; then  # private namespaces, which vanish with this script
    ENSO_ISOLATED=1 exec unshare --net --mount "$0" "$@"
fi
mkdir -p /run/netns
mount -t tmpfs none /run/netns

folder=$1
shift
ip link add cable0 type veth peer name cable1
for host in 0 1; do
    ip netns add host$host
    ip link set cable$host netns host$host
    ip -n host$host address add 10.77.0.1$host/24 dev cable$host
    ip -n host$host link set cable$host up
    ip -n host$host link set lo up
done

jobs=()
for host in 0 1; do
    ip netns exec host$host env MASTER_ADDR=10.77.0.10 MASTER_PORT=29500 NODE_RANK=$host GLOO_SOCKET_IFNAME=cable$host \
        OMP_NUM_THREADS=1 "${PYTHON:-python}" -m enso.train "$@" trainer.accelerator=cpu trainer.num_nodes=2 \
        "hydra.run.dir=$folder" &
    jobs+=($!)
done
trap 'kill "${jobs[@]}" 2>/dev/null || true' EXIT
for job in "${jobs[@]}"; do wait "$job"; done
