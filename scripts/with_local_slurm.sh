#!/usr/bin/env bash
# Run a command with a one-node Slurm cluster that has two fake GPUs, and stop Slurm when it exits.
# Needs root, and Debian's slurmctld, slurmd, slurm-client, munge and iproute2.
# Jobs in the partition `urgent` preempt those in the default partition.
set -euo pipefail

# Separate network, mount and PID namespaces: no port is exposed, and no daemon is left running.
if [ $$ != 1 ]; then
  exec unshare --net --mount --pid --fork --kill-child --mount-proc bash "$0" "$@"
fi
ip link set lo up
ip address add 127.0.0.2/8 dev lo
mount -t tmpfs none /etc/slurm
mount -t tmpfs -o mode=755 none /run
mkdir /run/munge /run/slurm
mknod /run/slurm/gpu0 c 1 3
mknod /run/slurm/gpu1 c 1 5

node=$(hostname -s)
echo "Name=gpu File=/run/slurm/gpu[0-1]" >/etc/slurm/gres.conf
cat >/etc/slurm/slurm.conf <<CONF
ClusterName=local
SlurmctldHost=$node(127.0.0.1)
SlurmUser=root
AuthInfo=cred_expire=5
StateSaveLocation=/run/slurm/state
SlurmdSpoolDir=/run/slurm/spool
SlurmctldLogFile=/run/slurm/slurmctld.log
SlurmdLogFile=/run/slurm/slurmd.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=2
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
GresTypes=gpu
NodeName=$node NodeAddr=127.0.0.1 CPUs=4 RealMemory=64000 Gres=gpu:2
PartitionName=main Nodes=ALL Default=YES PriorityTier=1
PartitionName=urgent Nodes=ALL PriorityTier=2
CONF

mungekey --create --keyfile /run/munge/key
munged --force --key-file /run/munge/key --log-file /run/munge/log --seed-file /run/munge/seed
slurmctld
slurmd
timeout 60 bash -c 'until sinfo --noheader --format %T 2>/dev/null | grep -qx idle; do sleep 1; done'
"$@"
