from snakemake.utils import min_version

from pconv.config.paths import RESULT_FILES
from pconv.pipeline.snakemake_adapter import SnakemakeAdapter

min_version("9.27")
build = SnakemakeAdapter(workflow)
job_resources = build.resources
CONDA_ENVIRONMENT = "../envs/shell.yaml"  # `snakemake --lint` requires one for every rule


envvars:
    "PCONV_BUILD",


wildcard_constraints:
    scale="(?:[^/]+/)?",
    name="[^/]+",


include: "rules/common.smk"
include: "rules/data.smk"
include: "rules/stages.smk"
include: "rules/report.smk"


onstart:
    build.start()


onsuccess:
    build.finish()


onerror:
    build.finish()
