"""Hash the code and libraries that a job depends on, so that Snakemake reruns it exactly when they change.

Syntax trees are hashed, so comments, docstrings and formatting do not count. Imports are followed, lazy ones too.
"""

import ast
import hashlib
import sys
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path

from atrophygraph.core.provenance import PACKAGE, compute_digest, get_library_versions

# These modules refer to every stage, so only the definitions in use count. Any other module counts in full.
_TRACED_BY_NAME = ("atrophygraph.pipeline", "atrophygraph.core.settings", "atrophygraph.orchestration.tasks")
_INFRASTRUCTURE_LIBRARIES = {"joblib", "pydantic", "pydantic_core", "snakemake", "threadpoolctl", "tqdm", "yaml"}
_DISTRIBUTIONS = {"PIL": "pillow", "causallearn": "causal-learn", "skimage": "scikit-image", "sklearn": "scikit-learn"}


@dataclass(frozen=True)
class _Unit:
    """A module, or one definition: its digest, and the dotted names that it refers to."""

    digest: str
    references: tuple[str, ...]


def compute_code_version(*names: str, ignored_libraries: Collection[str] = ()) -> str:
    """Hash the modules or functions `names`, such as "pipeline.prepare_study", and all that they import."""
    units: dict[str, _Unit] = {}
    libraries: set[str] = set()
    pending = [f"{PACKAGE.name}.{name}" for name in names]
    while pending:
        name = pending.pop()
        if (top_level := name.partition(".")[0]) != PACKAGE.name:
            libraries.add(top_level)
        elif (key := _resolve_unit(name)) not in units:
            units[key] = _read_unit(key)
            pending.extend(units[key].references)
    libraries -= {*sys.stdlib_module_names, *_INFRASTRUCTURE_LIBRARIES, *ignored_libraries}
    versions = get_library_versions(tuple(_DISTRIBUTIONS.get(library, library) for library in sorted(libraries)))
    return compute_digest({key: unit.digest for key, unit in units.items()}, versions)


@cache
def _find_source(module: str) -> Path | None:
    stem = PACKAGE.parent.joinpath(*module.split("."))
    return next((path for path in (stem / "__init__.py", stem.with_suffix(".py")) if path.is_file()), None)


@cache
def _resolve_unit(name: str) -> str:
    """Return the module that defines `name`, or "module:definition" where the module is traced by name.

    Through a package that only re-exports, the name leads to its own module and not to the package's other exports.
    """
    module, attribute = name, ""
    while _find_source(module) is None:
        module, _, attribute = module.rpartition(".")
    if attribute and (module.startswith(_TRACED_BY_NAME) or _only_reexports(module)):
        return f"{module}:{attribute}"
    return module


@lru_cache(maxsize=16)  # holding every tree would slow the garbage collector
def _parse_module(module: str) -> ast.Module:
    source = _find_source(module)
    assert source is not None
    tree = ast.parse(source.read_bytes(), optimize=2)  # this level drops docstrings
    tree.body = [node for node in tree.body if not isinstance(node, ast.Pass) and not _is_type_checking(node)]
    return tree


def _flatten(value: object, tokens: list[object]) -> list[object]:
    """Append the content of a syntax tree without its positions. It is faster than `ast.dump`."""
    if isinstance(value, ast.AST):
        tokens.append(type(value).__name__)
        for field in value._fields:
            _flatten(getattr(value, field), tokens)
    elif isinstance(value, list):
        tokens.append(len(value))
        for item in value:
            _flatten(item, tokens)
    else:
        tokens.append(value)
    return tokens


def _is_type_checking(node: ast.stmt) -> bool:
    return isinstance(node, ast.If) and ast.unparse(node.test).endswith("TYPE_CHECKING")


def _only_reexports(module: str) -> bool:
    return all(
        isinstance(node, ast.ImportFrom) or _list_bound_names(node) == ["__all__"]
        for node in _parse_module(module).body
    )


@cache
def _read_unit(key: str) -> _Unit:
    module, _, name = key.partition(":")
    tree = _parse_module(module)
    if name:
        return _read_definition(module, name)
    references = [target for node in _walk_statements(tree) for _, target in _list_imports(node)]
    source = _find_source(module)
    assert source is not None
    return _Unit(compute_digest(_flatten(tree, []), _hash_data_files(source.parent)), tuple(references))


def _read_definition(module: str, name: str) -> _Unit:
    statements, references = [], []
    for node in _parse_module(module).body:
        if isinstance(node, ast.Import | ast.ImportFrom):
            references += [target for alias, target in _list_imports(node) if alias == name]
        elif name in _list_bound_names(node):
            statements.append(_flatten(node, []))
            references += _list_used_names(module, node)
    return _Unit(compute_digest(statements), tuple(references))


def _list_used_names(module: str, node: ast.AST) -> Iterator[str]:
    """Yield the dotted global names that `node` uses outside annotations, with `alias.attribute` resolved."""
    imports = dict(pair for statement in _parse_module(module).body for pair in _list_imports(statement))
    definitions = {name for statement in _parse_module(module).body for name in _list_bound_names(statement)}
    pending = [node]
    while pending:
        match current := pending.pop():
            case ast.Attribute(value=ast.Name(id=alias), attr=attribute) if alias in imports:
                yield f"{imports[alias]}.{attribute}"
            case ast.Name(id=name) if name in imports or name in definitions:
                yield imports.get(name, f"{module}.{name}")
            case ast.arg():
                pass
            case _:
                yield from (target for _, target in _list_imports(current))
                annotations = (getattr(current, "annotation", None), getattr(current, "returns", None))
                pending.extend(child for child in ast.iter_child_nodes(current) if child not in annotations)


def _walk_statements(node: ast.AST) -> Iterator[ast.AST]:
    for field in ("body", "orelse", "finalbody", "handlers", "cases"):
        for child in getattr(node, field, ()):
            yield child
            yield from _walk_statements(child)


def _list_imports(node: ast.AST) -> list[tuple[str, str]]:
    """Return the (local name, dotted target) pairs of an import statement."""
    if isinstance(node, ast.Import):
        return [(alias.asname or alias.name.partition(".")[0], alias.name) for alias in node.names]
    if isinstance(node, ast.ImportFrom):
        return [(alias.asname or alias.name, f"{node.module}.{alias.name}") for alias in node.names]
    return []


def _list_bound_names(node: ast.stmt) -> list[str]:
    match node:
        case ast.FunctionDef(name=name) | ast.ClassDef(name=name) | ast.TypeAlias(name=ast.Name(id=name)):
            return [name]
        case ast.AnnAssign(target=ast.Name(id=name)):
            return [name]
        case ast.Assign(targets=targets):
            return [child.id for target in targets for child in ast.walk(target) if isinstance(child, ast.Name)]
    return []


@cache
def _hash_data_files(directory: Path) -> str:
    """Hash the templates, tables and images of a package, without those of its subpackages."""
    content = hashlib.sha256()
    for path in sorted(directory.iterdir()):
        if path.name.startswith((".", "__")) or path.suffix in (".py", ".md") or path == PACKAGE / "bundled":
            continue
        if path.is_file():
            content.update(path.read_bytes())
        elif not (path / "__init__.py").exists():
            content.update(_hash_data_files(path).encode())
    return content.hexdigest()
