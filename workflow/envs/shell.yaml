# With `--use-conda`, this provides `tee` for the rules' shell commands. `pconv` and its libraries
# always come from Snakemake's environment, because the planner and the jobs must be one version.
channels: [conda-forge]
dependencies: [coreutils]
