"""A hash of a value and of all the code that it can reach.

A pickle names a function without holding its code, so it stays the same when the function is
edited. Here the user's own functions, classes and modules are followed to everything they refer
to, and an installed library stands for the content of its files.
"""

import copyreg
import dis
import hashlib
import importlib
import importlib.util
import os
import re
import sys
from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from functools import cache, cached_property
from itertools import pairwise
from pathlib import Path
from types import CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any

import joblib
import numpy as np
from scipy import sparse
from sklearn.utils import check_random_state

OWN_PACKAGE = __name__.partition(".")[0]
LIBRARY_FOLDERS = {"site-packages", "dist-packages", "lib-dynload", "DLLs"}
THREAD_SETTINGS = {"n_jobs", "thread_count", "nthread", "num_threads"}
# Every SciPy distribution holds NumPy's own generator, whose state is new in each process.
GLOBAL_GENERATOR = check_random_state(None)
# Code that uses one of these built-in functions or attributes can reach any other code.
DYNAMIC_BUILTINS = {"eval", "exec", "globals", "__import__"}
DYNAMIC_ATTRIBUTES = {"import_module", "exec_module", "run_path", "run_module", "__globals__"}
# What Python itself notes in a class or a module. It changes without any change in behaviour.
BOOKKEEPING = re.compile(
    r"_abc_impl|__(annotat\w+|builtins|cached|dataclass_fields|dict|doc|file|firstlineno|loader"
    r"|orig_bases|parameters|path|slotnames|spec|type_params|warningregistry|weakref)__"
)


class _Untraceable(Exception):
    """The value can reach code that cannot be found without running it."""


def fingerprint(value: Any) -> str | None:
    """The value's hash, or None if there is no telling what it would do.

    >>> fingerprint(lambda x: x + 1) == fingerprint(lambda x: x + 2)
    False
    """
    try:
        return _Hasher().hash(value)
    except Exception:  # An object that cannot be taken apart, such as a lock, may raise anything.
        return None


def is_library_code(value: Any) -> bool:
    """Whether the value reaches only installed libraries, and so means the same in any process."""
    hasher = _Hasher(hashes_libraries=False)
    try:
        hasher.hash(value)
    except Exception:
        return False
    return not hasher.met_users_code


class _Hasher:
    """One pass over all that a value refers to."""

    def __init__(self, hashes_libraries: bool = True) -> None:
        self.hashes_libraries = hashes_libraries
        self.met_users_code = False
        # By id. Each value is held too, so that no later one can be given the same id.
        self.seen: dict[int, tuple[Any, str]] = {}
        self.depth = 0

    def hash(self, value: Any) -> str:
        if value is None or type(value) in (bool, int, float, complex, str):
            return repr(value)
        if id(value) not in self.seen:
            self.seen[id(value)] = value, f"cycle to depth {self.depth}"
            self.depth += 1
            hashes = [self.hash(part) for part in self._parts(value)]
            self.depth -= 1
            content = repr([type(value).__qualname__, hashes]).encode()
            self.seen[id(value)] = value, hashlib.sha256(content).hexdigest()
        return self.seen[id(value)][1]

    def _parts(self, value: Any) -> Any:
        """The values that together decide how this one behaves."""
        kind = type(value)
        if kind in (list, tuple):
            return value
        if kind in (dict, MappingProxyType):
            return list(value.items())
        if kind in (set, frozenset):
            return sorted(map(self.hash, value))
        match value:
            case bytes() if kind is bytes:
                return [hashlib.sha256(value).hexdigest()]
            case np.ndarray() if kind in (np.ndarray, np.memmap) and not value.dtype.hasobject:
                return [joblib.hash(np.asarray(value, order="C"))]
            case sparse.csr_matrix() | sparse.csr_array():  # It also notes if it was found sorted.
                return [value.shape, value.data, value.indices, value.indptr]
            case np.random.RandomState() if value is GLOBAL_GENERATOR:
                return []
            case ModuleType():
                return self._library(value.__name__) or [value.__name__, _namespace(value)]
            case type():
                library = self._library(value.__module__)
                # A class that a library makes on demand may hold the user's code.
                if library and "<locals>" not in value.__qualname__:
                    return [*library, value.__qualname__]
                return [value.__qualname__, type(value), value.__bases__, _namespace(value)]
            case FunctionType():
                return self._function_parts(value)
            case CodeType():
                return _code_parts(value)
            case property():
                return [value.fget, value.fset, value.fdel]
            case staticmethod() | classmethod():
                return [value.__func__]
            case cached_property():
                return [value.func]
        if is_dataclass(value) and kind.__module__.startswith(f"{OWN_PACKAGE}."):
            return [kind, *(getattr(value, each.name) for each in fields(value) if each.init)]
        return self._pickled_parts(value)

    def _library(self, module: str) -> list[str] | None:
        """What stands for an installed module. None for one of the user's own."""
        package = module.partition(".")[0]
        if not _is_installed(package):
            self.met_users_code = True
            return None
        return [module, _package_hash(package) if self.hashes_libraries else ""]

    def _function_parts(self, function: FunctionType) -> list[Any]:
        closure = [cell.cell_contents for cell in function.__closure__ or ()]
        bound = [function.__defaults__, function.__kwdefaults__, closure]
        # A decorator's wrapper takes on `__module__` from the function that it wraps.
        if library := self._library(function.__globals__.get("__name__", "__main__")):
            made_for_caller = [] if _is_library_name(function) else [function.__code__, bound]
            return [*library, function.__qualname__, *made_for_caller]
        return [function.__code__, bound, vars(function), list(self._references(function))]

    def _references(self, function: FunctionType) -> Iterator[Any]:
        """The globals, modules and environment variables that the function's code reads."""
        scope = function.__globals__
        for code in _nested_code(function.__code__):
            names = set(code.co_names)
            if names & DYNAMIC_ATTRIBUTES or names >= {"sys", "modules"}:
                raise _Untraceable
            yield from _globals_read(code, scope)
            for module, members in _imports(code, scope.get("__package__")):
                # The function would import it anyway, so the user's own is imported to be read.
                yield self._library(module) or importlib.__import__(module, fromlist=members)
            for text in (each for each in code.co_consts if isinstance(each, str)):
                # pandas' `query` and `eval` read the variables that a string marks with @.
                yield [scope.get(name) for name in re.findall(r"@(\w+)", text)]
                if names & {"environ", "getenv"}:
                    yield os.environ.get(text)

    def _pickled_parts(self, value: Any) -> list[Any]:
        reducer = copyreg.dispatch_table.get(type(value))
        reduced = reducer(value) if reducer else value.__reduce_ex__(4)
        wrapped = getattr(value, "__dict__", {}).get("__wrapped__")
        if isinstance(reduced, str):  # Pickled by its name, as compiled functions are.
            module = getattr(value, "__module__", None) or type(value).__module__
            library = self._library(module)
            if not library and wrapped is None:
                raise _Untraceable
            return [reduced, library, wrapped]
        parts = [list(part) if isinstance(part, Iterator) else part for part in reduced]
        if hasattr(type(value), "get_params") and len(parts) > 2 and isinstance(parts[2], dict):
            parts[2] = sorted(item for item in parts[2].items() if item[0] not in THREAD_SETTINGS)
        return parts


def _nested_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested_code(constant)


def _globals_read(code: CodeType, scope: dict[str, Any]) -> Iterator[Any]:
    for step, following in pairwise(dis.get_instructions(code)):
        if step.opname not in ("LOAD_GLOBAL", "LOAD_NAME"):
            continue
        if step.argval in scope:
            value = scope[step.argval]
            # A list that is only added to is a log, and what it holds changes nothing.
            if not (type(value) is list and following.argval == "append"):
                yield value
        elif step.argval in DYNAMIC_BUILTINS:
            raise _Untraceable


def _imports(code: CodeType, package: str | None) -> Iterator[tuple[str, tuple[str, ...]]]:
    """The module of each import statement, and the names that are taken from it."""
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    for level, members, step in zip(steps, steps[1:], steps[2:], strict=False):
        if step.opname == "IMPORT_NAME":
            name = importlib.util.resolve_name("." * level.argval + step.argval, package)
            yield name, members.argval or ()


def _code_parts(code: CodeType) -> list[Any]:
    """All but its file and line numbers, which change with an edit anywhere above it."""
    signature = [code.co_argcount, code.co_kwonlyargcount, code.co_flags, code.co_varnames]
    return [code.co_code, code.co_exceptiontable, code.co_consts, code.co_names, signature]


def _namespace(owner: type | ModuleType) -> dict[str, Any]:
    return {name: each for name, each in vars(owner).items() if not BOOKKEEPING.fullmatch(name)}


def _is_library_name(function: FunctionType) -> bool:
    """Whether a library has it under its own name, and did not make it for one of its callers."""
    module = function.__module__ or ""
    found: Any = sys.modules.get(module)
    for name in function.__qualname__.split("."):
        found = getattr(found, name, None)
    return found is function and _is_installed(module.partition(".")[0])


def _locations(package: str) -> list[Path]:
    """The package's folders, or the module's file. Nothing is imported to find them."""
    try:
        spec = importlib.util.find_spec(package)
    except ValueError:  # A module that was made in memory, as a notebook's is.
        return []
    if spec is None:
        return []
    file = [spec.origin] if spec.has_location and spec.origin else []
    return [Path(each) for each in spec.submodule_search_locations or file]


def _is_installed(package: str) -> bool:
    if package in (OWN_PACKAGE, "__main__"):
        return package == OWN_PACKAGE
    locations = _locations(package)
    if not locations:
        return package in sys.stdlib_module_names
    folders = {each.parent for each in locations} - {Path(os.__file__).parent}
    return all(folder.name in LIBRARY_FOLDERS for folder in folders)


@cache
def _package_hash(package: str) -> str:
    """Its source, since a package can be edited and installed again under the same version."""
    if package in sys.stdlib_module_names:
        return sys.version
    content = hashlib.sha256()
    for location in _locations(package):
        files = sorted(location.rglob("*")) if location.is_dir() else [location]
        for file in files:
            if file.suffix == ".py":
                content.update(file.read_bytes())
            elif file.suffix in (".so", ".pyd", ".dylib", ".dll"):
                content.update(str(file.stat().st_size).encode())
    return content.hexdigest()
