"""Planning and running the jobs of a build. pconv plans, and Snakemake schedules.

The modules import torch lazily, so that planning, and a job whose artifact already exists, take a
fraction of a second.
"""

from pathlib import Path

TEMPLATE = Path(__file__).parent.parent / "template"  # in a checkout, symlinks to top-level files
RULES = str((TEMPLATE / "workflow/pconv.smk").resolve())
