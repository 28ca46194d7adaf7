"""Selecting the top-level statements of a file that can affect one of its functions.

A function depends on the definitions that it names, and on statements that change the state it
reads when the file is imported, such as a definition that a decorator adds to a registry.
"""

import ast
import sys
from collections.abc import Iterable
from pathlib import Path

from pconv.config.code_imports import ImportResolver, read_statements, walk_nodes

# Decorators of installed libraries that only wrap a definition, by the prefix of their full name.
PURE_DECORATORS = (
    *("abc.", "contextlib.", "dataclasses.", "enum.", "functools.", "numba.", "triton.", "typing."),
    *("torch.amp.", "torch.autocast", "torch.compile", "torch.cuda.amp.", "torch.enable_grad"),
    *("torch.autograd.", "torch.inference_mode", "torch.jit.", "torch.no_grad", "pytest."),
)
READ_ONLY_METHODS = {"copy", "get", "items", "keys", "values"}
# With these, code can reach a definition without naming it.
DYNAMIC_LOOKUPS = {"globals", "eval", "exec", "sys.modules"}
SUBCLASS_HOOKS = {"__init_subclass__", "__subclasses__", "metaclass"}


def get_bound_names(statement: ast.stmt) -> set[str]:
    """Return the names that a definition, an import or a simple assignment binds."""
    match statement:
        case ast.FunctionDef() | ast.ClassDef():
            return {statement.name}
        case ast.Import() | ast.ImportFrom():
            return {(alias.asname or alias.name).split(".")[0] for alias in statement.names} - {"*"}
        case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
            return {name}
    return set()


def _get_used_names(nodes: Iterable[ast.AST]) -> set[str]:
    return {node.id for node in walk_nodes(nodes) if isinstance(node, ast.Name)}


def select_definitions(names: set[str], statements: list[ast.stmt]) -> list[ast.stmt]:
    """Return the statements that `names` refer to, directly or transitively, in file order.

    A statement that binds no name is always included, because it may have side effects.
    """
    while True:
        selected = []
        for statement in statements:
            bound_names = get_bound_names(statement)
            if not bound_names or bound_names & names:
                selected.append(statement)
        used_names = _get_used_names(selected)
        if used_names <= names:
            return selected
        names = names | used_names


def _get_root_name(node: ast.AST) -> str:
    """Return `a` for an expression such as `a.b[c](d)`."""
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Call):
        node = node.func if isinstance(node, ast.Call) else node.value
    return node.id if isinstance(node, ast.Name) else ""


def _get_assigned_roots(nodes: Iterable[ast.AST]) -> set[str]:
    """Return the names whose items or attributes `nodes` assign, or that they declare global."""
    names = set()
    for node in walk_nodes(nodes):
        match node:
            case ast.Attribute(ctx=ast.Store()) | ast.Subscript(ctx=ast.Store()):
                names.add(_get_root_name(node))
            case ast.Call(func=ast.Name(id="setattr"), args=[target, *_]):
                names.add(_get_root_name(target))
            case ast.Global():
                names.update(node.names)
    return names


def _list_calls(nodes: Iterable[ast.AST]) -> list[ast.Call]:
    return [node for node in walk_nodes(nodes) if isinstance(node, ast.Call)]


def _has_dynamic_lookup(statements: list[ast.stmt]) -> bool:
    references = (ast.Name, ast.Attribute)
    nodes = (node for node in walk_nodes(statements) if isinstance(node, references))
    return any(ast.unparse(node) in DYNAMIC_LOOKUPS for node in nodes)


def _has_subclass_hook(statements: list[ast.stmt]) -> bool:
    return any(
        getattr(node, field, None) in SUBCLASS_HOOKS
        for node in walk_nodes(statements)
        for field in ("name", "attr", "arg")
    )


def _is_main_guard(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.If) and ast.unparse(statement.test) == "__name__ == '__main__'"


class SourceFile:
    """A file's top-level statements, with the names that they bind classified."""

    def __init__(self, path: Path, resolver: ImportResolver) -> None:
        self.path, self.resolver = path, resolver
        self.statements = read_statements(path)
        self.definitions = [
            statement for statement in self.statements if get_bound_names(statement)
        ]
        self.user_imports: set[str] = set()
        self.library_imports: dict[str, str] = {}  # the full name of each bound name
        self.variables: set[str] = set()  # excluding constants
        for statement in self.definitions:
            if isinstance(statement, ast.Import | ast.ImportFrom):
                self._classify_import(statement)
            elif isinstance(statement, ast.Assign | ast.AnnAssign):
                is_constant = isinstance(statement.value, ast.Constant)
                self.variables |= set() if is_constant else get_bound_names(statement)

    def _classify_import(self, statement: ast.Import | ast.ImportFrom) -> None:
        if any(self.resolver.iter_direct_imports([statement], self.path)):
            self.user_imports |= get_bound_names(statement)
            return
        prefix = f"{statement.module}." if isinstance(statement, ast.ImportFrom) else ""
        for alias in statement.names:
            name = alias.asname or alias.name.split(".")[0]
            self.library_imports[name] = prefix + (alias.name if alias.asname else name)

    def select_dependencies(self, function_name: str) -> list[ast.stmt]:
        """Return the statements that can affect the function, in file order."""
        names = {function_name}
        while True:
            selected = select_definitions(names, self.statements)
            if _has_dynamic_lookup(selected):
                return list(self.statements)
            required_names = {name for statement in selected for name in get_bound_names(statement)}
            code = selected + self._read_imported_statements(selected)
            has_subclass_hook = _has_subclass_hook(code)
            additional_names = {
                name
                for statement in self.definitions
                if statement not in selected
                and self._has_side_effect(statement, required_names, has_subclass_hook)
                for name in get_bound_names(statement)
            }
            if not additional_names:
                return selected
            names |= additional_names

    def _read_imported_statements(self, statements: list[ast.stmt]) -> list[ast.stmt]:
        module_paths = self.resolver.list_transitive_imports(statements, self.path)
        return [statement for path in module_paths for statement in read_statements(path)]

    def _has_side_effect(
        self, statement: ast.stmt, required_names: set[str], has_subclass_hook: bool
    ) -> bool:
        """Return whether executing `statement` can change the behavior of `required_names`."""
        if isinstance(statement, ast.Import | ast.ImportFrom):
            return any(
                SourceFile(path, self.resolver).changes_imported_state(has_subclass_hook)
                for path in self.resolver.list_transitive_imports([statement], self.path)
            )
        if isinstance(statement, ast.Assign | ast.AnnAssign):
            return self._calls_change_state(_list_calls([statement]), required_names)
        if has_subclass_hook and isinstance(statement, ast.ClassDef):
            bases = _get_used_names([*statement.bases, *statement.keywords])
            if (bases - self.library_imports.keys()) & (required_names | self.user_imports):
                return True
        return self._decorators_change_state(self._list_decorators(statement), required_names)

    def _list_decorators(self, statement: ast.stmt) -> list[ast.expr]:
        """Return the decorators of a definition and its methods, except the known pure ones."""
        definitions = (
            [statement, *statement.body] if type(statement) is ast.ClassDef else [statement]
        )
        decorators = []
        for definition in definitions:
            for decorator in getattr(definition, "decorator_list", ()):
                root_name = _get_root_name(decorator)
                library_name = self.library_imports.get(root_name, "")
                full_name = library_name + ast.unparse(decorator).removeprefix(root_name)
                if not full_name.startswith(PURE_DECORATORS):
                    decorators.append(decorator)
        return decorators

    def _get_changed_names(self, calls: Iterable[ast.expr]) -> set[str]:
        """Return the names whose state these calls, or the code that they run, may change."""
        functions = [call.func if isinstance(call, ast.Call) else call for call in calls]
        code = select_definitions(_get_used_names(functions), self.definitions)
        receivers = {
            _get_root_name(function)
            for function in (*functions, *(call.func for call in _list_calls(code)))
            if isinstance(function, ast.Attribute) and function.attr not in READ_ONLY_METHODS
        }
        return _get_assigned_roots(code) | (
            receivers - self.library_imports.keys() - self.user_imports
        )

    def _calls_change_state(self, calls: list[ast.Call], required_names: set[str]) -> bool:
        registrations: list[ast.expr] = [call for call in calls if _is_registration(call)]
        return bool(self._get_changed_names(calls) & required_names) or (
            self._decorators_change_state(registrations, required_names)
        )

    def _decorators_change_state(
        self, decorators: list[ast.expr], required_names: set[str]
    ) -> bool:
        """A decorator receives a definition, so any state that it can reach may store it."""
        if any(_get_root_name(decorator) in self.library_imports for decorator in decorators):
            return True
        code = select_definitions(_get_used_names(decorators), self.definitions)
        reachable_names = _get_used_names([*decorators, *code])
        if reachable_names & self.user_imports and required_names & self.user_imports:
            return True
        if _has_dynamic_lookup(code) or any(map(self._is_library_registration, _list_calls(code))):
            return True
        changed_names = self._get_changed_names(decorators) | (reachable_names & self.variables)
        return bool(changed_names & required_names)

    def _is_library_registration(self, call: ast.Call) -> bool:
        return _get_root_name(call) in self.library_imports and _is_registration(call)

    def changes_imported_state(self, has_subclass_hook: bool) -> bool:
        """Return whether importing this file can change the state of another module."""
        libraries = {
            name
            for name, full_name in self.library_imports.items()
            if full_name.split(".")[0] not in sys.stdlib_module_names
        }
        imported_names = self.user_imports | libraries
        for statement in self.statements:
            if isinstance(statement, ast.Import | ast.ImportFrom):
                continue
            if not get_bound_names(statement):
                changed_names = _get_assigned_roots([statement])
                changed_names.update(map(_get_root_name, _list_calls([statement])))
                if changed_names & imported_names and not _is_main_guard(statement):
                    return True
            elif self._has_side_effect(statement, imported_names, has_subclass_hook):
                return True
        return False


def _is_registration(call: ast.Call) -> bool:
    return "register" in ast.unparse(call.func).lower()
