#!/usr/bin/env bash
# Run the demo through a private one-node Slurm on loopback, then stop it.
# Run as root, with Debian's munge, slurmctld, slurmd and slurm-client, and atrophygraph's slurm extra on PATH.
#     benchmarks/slurm.sh DIR [further arguments of `atrophygraph run`, such as --config FILE]
set -euo pipefail
out=$(realpath "${1:?name the directory for the results}")
state=$(mktemp -d)
chmod 755 "$state"
trap 'kill $(jobs -p); wait; rm -rf "$state"' EXIT
node=$(hostname -s)

export SLURM_CONF=$state/slurm.conf
cat >"$SLURM_CONF" <<CONF
ClusterName=demo
SlurmctldHost=$node(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket=$state/munge.socket
StateSaveLocation=$state/controller
SlurmdSpoolDir=$state/node
SlurmctldPidFile=$state/slurmctld.pid
SlurmdPidFile=$state/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SlurmdParameters=config_overrides
MinJobAge=3600
NodeName=$node NodeAddr=127.0.0.1 CPUs=4 RealMemory=8000
PartitionName=main Nodes=ALL Default=YES MaxTime=INFINITE State=UP
CONF

# The plugin clears SLURM_* variables inside a job, so srun needs the configuration named again.
mkdir "$state/bin"
printf '#!/bin/sh\nSLURM_CONF=%s exec %s "$@"\n' "$SLURM_CONF" "$(command -v srun)" >"$state/bin/srun"
chmod +x "$state/bin/srun"
PATH=$state/bin:$PATH

mungekey --create --keyfile "$state/munge.key"
munged --foreground --force --key-file "$state/munge.key" --socket "$state/munge.socket" \
    --pid-file "$state/munged.pid" --seed-file "$state/munged.seed" 2>"$state/munged.log" &
sleep 1
slurmctld -D >"$state/slurmctld.log" 2>&1 &
slurmd -D >"$state/slurmd.log" 2>&1 &
for _ in $(seq 30); do
    [ "$(sinfo --noheader --format %t 2>/dev/null)" = idle ] && break
    sleep 1
done
[ "$(sinfo --noheader --format %t)" = idle ] || { tail "$state"/*.log; exit 1; }

atrophygraph run --out "$out" --profile slurm --slurm-status-command squeue \
    --slurm-init-seconds-before-status-checks 5 "${@:2}"
