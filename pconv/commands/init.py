"""`pconv init`: create a study outside the checkout."""

import shutil
from pathlib import Path

from pconv.errors import UserError
from pconv.pipeline import TEMPLATE

TEMPLATE_ENTRIES = ("Snakefile", "dvc.yaml", "params", "profiles")
IGNORE_PILOTS = shutil.ignore_patterns("pilot_*.yaml")  # they only document our choice of settings
# Without a trailing slash, a pattern also matches a symbolic link to a directory.
GIT_FILE_CONTENTS = {
    ".gitignore": "/data\n/work\n/.snakemake/\n",
    ".gitattributes": "# Line endings must not change, since run IDs hash them.\n* -text\n",
    ".dvc/.gitignore": "/config.local\n/tmp\n/cache\n",
}


def init_study(directory: Path) -> None:
    existing = [name for name in (*TEMPLATE_ENTRIES, ".dvc") if (directory / name).exists()]
    if existing:
        raise UserError(
            f"{directory} already contains {', '.join(existing)}. Choose another directory."
        )
    (directory / ".dvc").mkdir(parents=True)
    for name in TEMPLATE_ENTRIES:
        if (TEMPLATE / name).is_dir():
            shutil.copytree(TEMPLATE / name, directory / name, ignore=IGNORE_PILOTS)
        else:
            shutil.copy(TEMPLATE / name, directory / name)
    shutil.copy(TEMPLATE / "dvc-config", directory / ".dvc/config")
    for name, content in GIT_FILE_CONTENTS.items():
        with (directory / name).open("a") as file:
            if file.tell():  # preserve the user's existing patterns
                file.write("\n")
            file.write(content)


def run_init(directory: Path) -> None:
    init_study(directory)
    print(
        f"Created a study in {directory}. There, try: snakemake --cores 2 results/quick/table3.md"
    )
