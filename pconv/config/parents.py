"""Resolving `train.init_from`, which names the run whose weights another run starts from."""

from collections.abc import Mapping
from pathlib import Path

from pconv.config import paths
from pconv.config.cell_definitions import CellDefinition
from pconv.errors import UserError
from pconv.utils.files import read_json
from pconv.utils.hashing import hash_json


def find_parent_directory(reference: str) -> Path:
    return paths.find_run_directory(Path(reference).expanduser())


def read_weights_digest(directory: Path) -> str:
    """Return the digest of both networks' final weights, as a run directory's run.json has them."""
    content = read_json(directory / "run.json")
    if not isinstance(content, dict) or content.get("status") != "finished":
        raise UserError(f"The run in {directory} has not finished, so it has no final weights.")
    return hash_json(content.get("weights_sha256"))


def select_parent_cell(
    cells: list[CellDefinition], selector: Mapping[str, str], child_values: Mapping[str, str]
) -> CellDefinition:
    """Return the one cell that has the axis values of `selector`. If several have them, the other
    axes take their values from `child_values`."""
    matches = [cell for cell in cells if selector.items() <= cell.values.items()]
    values = {**child_values, **selector}
    matches = [
        cell
        for cell in matches
        if all(values.get(axis, label) == label for axis, label in cell.values.items())
    ] or matches
    if len(matches) != 1:
        choices = " or ".join(str(cell.values).replace("'", "") for cell in matches or cells)
        raise UserError(f"selects {len(matches)} cells instead of one; choose {choices}")
    return matches[0]
