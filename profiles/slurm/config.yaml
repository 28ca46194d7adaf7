# snakemake --profile profiles/slurm results/table3.csv
executor: slurm
jobs: 32
local-cores: 4
latency-wait: 60
keep-going: true
# Works with or without Slurm's accounting.
slurm-status-command: squeue
# A job saves a checkpoint on SIGTERM. Slurm requeues a preempted job, and Snakemake resubmits one
# that reached its time limit. A job that fails is not resubmitted.
slurm-requeue: true
retries: 20

# The rules specify their memory and GPUs.
default-resources:
  runtime: 240 # minutes
  # slurm_account: my-project
  # slurm_partition: gpu

set-resources:
  train:
    runtime: 1440
  evaluate: # the only cluster job that needs no GPU
    runtime: 15
    # slurm_partition: cpu
