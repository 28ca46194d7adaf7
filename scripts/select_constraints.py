"""Print the constraints for `make` to install with, preserving a user-selected torch build.

Usage: python scripts/select_constraints.py CURRENT PREVIOUS

CURRENT is constraints.txt, and PREVIOUS is its copy from the last install, if there was one. An
installed torch that neither file pins was selected by the user.
"""

import re
import sys
from importlib import metadata
from pathlib import Path

# The pins that belong to one torch build.
TORCH_BUILD_PIN = re.compile(r"(torch|torchvision|triton|(nvidia|cuda)[-_][\w.-]+)==")


def get_torch_pin() -> str | None:
    """Return the installed torch as a pin, such as `torch==2.14.1+cu126`."""
    try:
        return f"torch=={metadata.version('torch')}"
    except metadata.PackageNotFoundError:
        return None


def select_constraints(current: list[str], previous: list[str], torch_pin: str | None) -> list[str]:
    if torch_pin is None or torch_pin in current or torch_pin in previous:
        return current
    print(f"Preserving {torch_pin}, which `make` did not install.", file=sys.stderr)
    return [*(line for line in current if not TORCH_BUILD_PIN.match(line)), torch_pin]


def read_lines(path: Path) -> list[str]:
    return path.read_text("utf-8").splitlines() if path.exists() else []


if __name__ == "__main__":
    current, previous = (read_lines(Path(argument)) for argument in sys.argv[1:])
    print("\n".join(select_constraints(current, previous, get_torch_pin())))
