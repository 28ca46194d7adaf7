"""The git commit of the running code."""

import json
import shutil
import subprocess
from importlib import metadata
from pathlib import Path

import pconv

DIRTY_SUFFIX = "-dirty"  # marks the commit of a checkout with uncommitted changes


def _run_git(repository: Path, *arguments: str) -> str:
    command = ["git", *arguments]
    return subprocess.run(command, cwd=repository, capture_output=True, text=True).stdout.strip()


def get_commit() -> str | None:
    """Return the commit of the checkout that this code runs from, or that pip installed."""
    repository = Path(pconv.__file__).parent.parent
    if (repository / ".git").exists() and shutil.which("git"):
        commit = _run_git(repository, "rev-parse", "HEAD")
        # Only pconv/ counts, because results/ and params/ change in normal use.
        if _run_git(repository, "--no-optional-locks", "status", "--porcelain", "pconv"):
            return commit + DIRTY_SUFFIX
        return commit or None
    direct_url = metadata.distribution("pconv").read_text("direct_url.json") or "{}"
    return json.loads(direct_url).get("vcs_info", {}).get("commit_id")
