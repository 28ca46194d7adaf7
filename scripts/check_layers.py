"""Check the import direction between pconv's packages: python -m scripts.check_layers"""

import ast
import sys
from collections.abc import Iterator
from pathlib import Path

PACKAGE_DIRECTORY = Path(__file__).parent.parent / "pconv"
# A package imports only from the rows below its own.
LAYERS = [
    ["__main__"],
    ["cli"],
    ["job_cli"],
    ["commands"],
    ["pipeline"],
    ["report", "training", "evaluation"],
    ["analysis", "models"],
    ["records", "torch_utils"],
    ["data"],
    ["config"],
    ["utils", "nn"],
    ["errors"],
]
LAYER_INDICES = {package: index for index, row in enumerate(LAYERS) for package in row}
TORCH_MODULES = ("torch", "torchvision", "timm", "pconv.nn", "pconv.torch_utils", "pconv.models")
FORBIDDEN_IMPORTS = {
    **dict.fromkeys(["utils", "config", "data", "records", "report"], TORCH_MODULES),
    "analysis": (*TORCH_MODULES, "matplotlib"),
    "nn": ("pconv.errors", "numpy"),
}
# The only module that may import each of these libraries.
LIBRARY_OWNERS = {"snakemake": "pipeline/snakemake_internals.py", "dvc": "pipeline/dvc_stages.py"}


def iter_imports(source: str) -> Iterator[tuple[int, str]]:
    """Yield the line and full name of each import, including lazy and function-level ones."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            yield from ((node.lineno, prefix + alias.name) for alias in node.names)


def is_import_allowed(relative_path: Path, name: str) -> bool:
    package = relative_path.parts[0].removesuffix(".py")
    library, imported_package, *_ = [*name.split("."), ""]
    if any(f"{name}.".startswith(f"{other}.") for other in FORBIDDEN_IMPORTS.get(package, ())):
        return False
    if library in LIBRARY_OWNERS:
        return relative_path.as_posix() == LIBRARY_OWNERS[library]
    if library != "pconv" or imported_package in ("", "__version__", package):
        return True
    return LAYER_INDICES.get(imported_package, -1) > LAYER_INDICES[package]


def find_violations(package_directory: Path) -> list[str]:
    """The top-level `__init__.py` is exempt, because it exports the public API."""
    paths = set(package_directory.rglob("*.py")) - {package_directory / "__init__.py"}
    return [
        f"{path}:{line}: must not import {name}"
        for path in sorted(paths)
        for line, name in iter_imports(path.read_text("utf-8"))
        if not is_import_allowed(path.relative_to(package_directory), name)
    ]


if __name__ == "__main__":
    sys.exit("\n".join(find_violations(PACKAGE_DIRECTORY)) or 0)
