# `snakemake --cores 8 results/[SCALE/]TABLE.csv` builds one table; all.md builds a whole scale.
# The rules are part of the pconv package, so an upgrade updates them. Add custom rules below.

from pconv.pipeline import RULES


include: RULES


rule all:
    default_target: True
    input:
        "results/all.md",
