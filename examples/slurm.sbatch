#!/bin/bash
# Trains a recipe on a Ray cluster that lasts as long as the job.
#
#   sbatch examples/slurm.sbatch grpo_eda_reward_v1 cluster.tensor_parallel=2
#
# Submit it from a folder that all nodes share, with the environment active. The same command
# resumes the run, and so does a requeue. For nodes without network access, first run
# `magnon-verl doctor --install` and download the model, with the caches on shared storage.
#SBATCH --job-name=magnon-verl
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=8
#SBATCH --exclusive
#SBATCH --mem=0
#SBATCH --time=24:00:00
#SBATCH --requeue
set -euo pipefail

recipe=${1:?usage: sbatch slurm.sbatch RECIPE [KEY=VALUE ...]}
shift
mapfile -t nodes < <(scontrol show hostnames "$SLURM_JOB_NODELIST")
on() { srun --overlap --nodes=1 --ntasks=1 --nodelist="$1" "${@:2}"; }

# A node's own name can resolve to 127.0.1.1, which no other node can reach.
first_routable() { awk '$1 !~ /^127\./ && $1 ~ /\./ && !seen++ { print $1 }'; }
head_ip=$(getent ahostsv4 "${nodes[0]}" | first_routable)
head_ip=${head_ip:-$(on "${nodes[0]}" hostname -I | tr ' ' '\n' | first_routable)}
: "${head_ip:?${nodes[0]} has no IPv4 address but loopback}"
export RAY_ADDRESS=$head_ip:6379 RAY_USAGE_STATS_ENABLED=0
# Ray runs whatever it is sent, and its ports are open to the cluster's other users.
RAY_AUTH_TOKEN=$(od -An -N32 -tx1 /dev/urandom | tr -d ' \n')
export RAY_AUTH_MODE=token RAY_AUTH_TOKEN

on "${nodes[0]}" ray start --block --num-gpus="$SLURM_GPUS_ON_NODE" \
    --head --node-ip-address="$head_ip" --port=6379 --include-dashboard=false &
on "${nodes[0]}" timeout 300 bash -c 'until ray health-check; do sleep 2; done'
for node in "${nodes[@]:1}"; do
    on "$node" ray start --block --num-gpus="$SLURM_GPUS_ON_NODE" --address="$RAY_ADDRESS" &
done
on "${nodes[0]}" timeout 600 python -c "
import ray, time
ray.init()
while len(ray.nodes()) < $SLURM_JOB_NUM_NODES:
    time.sleep(2)"

on "${nodes[0]}" magnon-verl train "$recipe" \
    cluster.nodes="$SLURM_JOB_NUM_NODES" cluster.gpus_per_node="$SLURM_GPUS_ON_NODE" "$@"
