# Snakemake loads this profile automatically.

# Jobs use locks that the kernel releases, so a killed build needs no --unlock.
nolock: true
rerun-incomplete: true
scheduler: greedy
