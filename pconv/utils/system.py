"""The usable CPU cores, and the location of this Python environment's scripts."""

import os
import sysconfig


def count_usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def prepend_scripts_to_path() -> None:
    """Let rules and DVC stages find this environment's `pconv`, even if it is not activated."""
    os.environ["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
