"""Finding the source files that user code imports, without executing any of them."""

import ast
import os
import site
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from pconv.errors import UserError

SITE_DIRECTORY_NAMES = {"site-packages", "dist-packages"}


@lru_cache(1024)
def _parse_without_docstrings(source: bytes, file_name: str) -> list[ast.stmt]:
    module = ast.parse(source, file_name)
    for node in ast.walk(module):
        if (
            isinstance(node, ast.Module | ast.FunctionDef | ast.ClassDef)
            and ast.get_docstring(node) is not None
        ):
            node.body = node.body[1:]
    return module.body


def read_statements(source_path: Path) -> list[ast.stmt]:
    """Return the top-level statements of a file, without comments and docstrings."""
    try:
        return _parse_without_docstrings(source_path.read_bytes(), str(source_path))
    except OSError as error:
        raise UserError(f"{source_path} cannot be read: {error.strerror}") from None
    except (SyntaxError, ValueError) as error:
        raise UserError(f"{source_path} is not valid Python: {error}") from None


def walk_nodes(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    for node in nodes:
        yield from ast.walk(node)


def get_search_path(source_path: Path) -> list[Path]:
    """Return the directories that are searched first for imports: the file's, then the study's."""
    return list(dict.fromkeys([source_path.resolve().parent, Path.cwd()]))


def is_installed(path: Path) -> bool:
    """Return whether `path` belongs to Python, pconv or an installed, non-editable package."""
    own_directories = Path(os.__file__).resolve().parent, Path(__file__).resolve().parents[1]
    if SITE_DIRECTORY_NAMES & set(path.parts) or any(map(path.is_relative_to, own_directories)):
        return True
    return any(  # as after `pip install --target`
        f"\n{path.relative_to(directory).as_posix()}," in f"\n{record.read_text(errors='replace')}"
        for directory in _list_python_path()
        if path.is_relative_to(directory)
        for record in directory.glob("*.dist-info/RECORD")
    )


def _list_python_path() -> list[Path]:
    entries = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    return [Path(entry).resolve() for entry in entries if entry]


def _list_editable_directories() -> list[Path]:
    """Return the directories in .pth files. Unlike `sys.path`, they are equal in all processes."""
    directories = []
    for site_directory in map(Path, [site.getusersitepackages(), *site.getsitepackages()]):
        for path in sorted(site_directory.glob("*.pth")):
            for line in path.read_text(errors="replace").splitlines():
                if line.strip() and not line.startswith(("#", "import ", "import\t")):
                    directories.append(site_directory / line.strip())
    return directories


def _find_editable_stem(top_level_name: str) -> Path | None:
    """Return the location that the import hook of an editable install gives a name."""
    for finder in sys.meta_path:
        if "editable" in finder.__module__ and (spec := finder.find_spec(top_level_name, None)):
            locations = spec.submodule_search_locations or [(spec.origin or "").removesuffix(".py")]
            return Path(next(iter(locations)))
    return None


def _list_added_directories(statements: list[ast.stmt]) -> list[Path]:
    """Return the literal directories that `statements` add to `sys.path`."""
    directories = []
    for node in walk_nodes(statements):
        match node:
            case ast.Call(func=function, args=[*_, ast.Constant(value=str(directory))]):
                if ast.unparse(function) in ("sys.path.append", "sys.path.insert"):
                    directories.append(Path(directory))
    return directories


def _list_module_files(top_level_stem: Path, submodule_names: list[str]) -> list[Path]:
    """Return the files that importing a module executes, from its top-level package down."""
    files: list[Path] = []
    for depth in range(len(submodule_names) + 1):
        stem = Path(top_level_stem, *submodule_names[:depth])
        files += filter(Path.is_file, (stem / "__init__.py", Path(f"{stem}.py")))
    return files


def _find_module_files(dotted_name: str, directories: list[Path]) -> list[Path]:
    top_level_name, *submodule_names = dotted_name.split(".")
    return [
        path
        for directory in directories
        for path in _list_module_files(directory / top_level_name, submodule_names)
    ]


@dataclass(frozen=True)
class ImportResolver:
    """Resolves the imports of one user function's file, and of the modules that it imports."""

    search_path: list[Path]
    external_path: list[Path] | None  # None if only the study's modules are resolved

    @classmethod
    def create(cls, source_path: Path, *, includes_external: bool) -> "ImportResolver":
        if not includes_external:
            return cls(get_search_path(source_path), None)
        added_directories = _list_added_directories(read_statements(source_path))
        external_path = [*added_directories, *_list_python_path(), *_list_editable_directories()]
        return cls(get_search_path(source_path), external_path)

    def _find_absolute_import(self, dotted_name: str) -> list[Path]:
        top_level_name, *submodule_names = dotted_name.split(".")
        if top_level_name == "pconv":
            return []
        files = _find_module_files(dotted_name, self.search_path)
        if files or self.external_path is None or top_level_name in sys.stdlib_module_names:
            return files
        stems = [directory / top_level_name for directory in self.external_path]
        for stem in filter(None, [*stems, _find_editable_stem(top_level_name)]):
            if files := _list_module_files(stem, submodule_names):
                return [] if is_installed(files[0].resolve()) else files
        return []

    def iter_direct_imports(self, statements: list[ast.stmt], source_path: Path) -> Iterator[Path]:
        """Yield the user modules that `statements`, which are from `source_path`, import."""
        for node in walk_nodes(statements):
            if isinstance(node, ast.Import):
                for alias in node.names:
                    yield from self._find_absolute_import(alias.name)
            elif isinstance(node, ast.ImportFrom):
                for alias in node.names:
                    dotted_name = f"{node.module or ''}.{alias.name}".lstrip(".")
                    if node.level:
                        package_directory = source_path.resolve().parents[node.level - 1]
                        yield from _find_module_files(dotted_name, [package_directory])
                    else:
                        yield from self._find_absolute_import(dotted_name)

    def list_transitive_imports(self, statements: list[ast.stmt], source_path: Path) -> list[Path]:
        """Return the user modules that `statements` import at any depth, in breadth-first order."""
        module_paths: list[Path] = []
        queue = list(self.iter_direct_imports(statements, source_path))
        while queue:
            module_path = queue.pop(0).resolve()
            if module_path not in module_paths:
                module_paths.append(module_path)
                queue += self.iter_direct_imports(read_statements(module_path), module_path)
        return module_paths
