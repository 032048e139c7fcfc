#!/usr/bin/env bash
# A one-node SLURM on loopback, with all its files in DIR. Needs root, and Debian's slurm-wlm and munge.
#   bash tests/pipeline/slurm.sh DIR    then: export SLURM_CONF=DIR/slurm.conf
# It runs until it is sent SIGTERM.
set -euo pipefail
dir=$(realpath "$1")
host=$(hostname -s)
read -r control_port node_port < <(python3 -c '
import socket
print(*(s.getsockname()[1] for s in [socket.create_server(("127.0.0.1", 0)) for _ in "ab"]))')

mkdir -p "$dir/state" "$dir/spool"
(umask 077 && head -c 128 /dev/urandom > "$dir/munge.key")
cat > "$dir/slurm.conf" <<CONF
ClusterName=test
SlurmctldHost=$host(127.0.0.1)
SlurmctldPort=$control_port
SlurmdPort=$node_port
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthInfo=socket=$dir/munge.socket
SlurmUser=root
StateSaveLocation=$dir/state
SlurmdSpoolDir=$dir/spool
SlurmctldPidFile=$dir/slurmctld.pid
SlurmdPidFile=$dir/slurmd.pid
ProctrackType=proctrack/pgid
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
ReturnToService=2
NodeName=$host NodeAddr=127.0.0.1 CPUs=2 RealMemory=16000
PartitionName=main Nodes=ALL Default=YES State=UP
CONF
export SLURM_CONF=$dir/slurm.conf

trap 'scancel --partition main || true; kill $(jobs -p); wait' EXIT
munged --foreground --force --key-file "$dir/munge.key" --socket "$dir/munge.socket" \
    --pid-file "$dir/munge.pid" --seed-file "$dir/munge.seed" 2> "$dir/munge.log" &
until [ -S "$dir/munge.socket" ]; do kill -0 $!; sleep 0.1; done
slurmctld -D > "$dir/slurmctld.log" 2>&1 &
slurmd -D -N "$host" > "$dir/slurmd.log" 2>&1 &
wait -n
