"""Hashes of code and data that change whenever what they compute could. Comments and docstrings do not count."""

import contextlib
import copyreg
import dis
import enum
import functools
import hashlib
import importlib
import importlib.util
import inspect
import os
import sys
from collections.abc import Collection, Iterator
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any

import numpy as np

_CONSTANTS = int, float, complex, str, bytes, type(None), type(...), slice, range, np.generic, np.dtype
_IMPORT = dis.opmap["IMPORT_NAME"]


class Fingerprint:
    """A hash of any value, and of all the code and data that it can reach.

    The user's functions and classes count with their code. Those of installed packages, tabgym among them, count
    by name, except that compiled functions always count with their code. A string or path that names a file counts
    with the file's content.

    Args:
        value: What to hash.
        ignore: Names of attributes to leave out of every object.

    Attributes:
        digest: The hash, which is the same in every process.
        complete: False if some part, such as an open file, could not be read. Equal digests then prove nothing.
        packages: The installed packages whose code was counted by name.
        reached: Every function, class and other object that was looked into.
    """

    def __init__(self, value: Any, ignore: Collection[str] = ()) -> None:
        self.complete = True
        self.packages: set[str] = set()
        self.reached: list[Any] = []
        self._ignore = ignore
        self._known: dict[Any, tuple[str, Any]] = {}
        try:
            self.digest = _hash(self._text(value))
        except RecursionError:
            self.digest, self.complete = _hash(""), False

    def _text(self, value: Any, names: tuple[str, ...] | None = None) -> str:
        """A constant's repr, or the hash of a value's parts. `names` are those that code looks up in a module."""
        if isinstance(value, str | PurePath):
            return repr(value) + _file_digest(str(value))
        if isinstance(value, _CONSTANTS):
            return repr(value)
        key = (id(value), names) if isinstance(value, ModuleType) else id(value)
        if key not in self._known:
            # The value is kept so that its id is not reused. The first entry answers a circular reference.
            self._known[key] = f"<{len(self._known)}>", value
            self._known[key] = _hash(repr(list(self._parts(value, names)))), value
        return self._known[key][0]

    def _parts(self, value: Any, names: tuple[str, ...] | None) -> Iterator[Any]:
        kind = type(value)
        if isinstance(value, np.ndarray) and not value.dtype.hasobject and not hasattr(value, "mask"):
            yield value.dtype.descr, value.shape, hashlib.sha256(value.tobytes()).hexdigest()
        elif isinstance(value, tuple) or kind is list:
            yield kind.__name__, getattr(value, "_fields", None), [self._text(item) for item in value]
        elif kind in (dict, MappingProxyType):
            yield [(self._text(key), self._text(item)) for key, item in value.items()]
        elif kind in (set, frozenset):
            yield "set", sorted(map(self._text, value))
        elif isinstance(value, ModuleType):
            yield from self._module(value, names)
        elif (name := self._installed_name(value)) is not None:
            yield name
        else:
            self.reached.append(value)
            if isinstance(value, FunctionType):
                yield from self._function(value)
            elif inspect.isclass(value):
                yield value.__name__, self._text(value.__bases__), self._text(_members(value))
            elif callable(value) and isinstance(inner := getattr(value, "__wrapped__", None), FunctionType):
                yield kind.__name__, self._text(getattr(value, "__self__", None))
                yield self._text(sorted(getattr(value, "targetoptions", {}).items()))
                yield from self._function(inner)
            else:
                yield self._text(kind), self._text(self._state(value))

    def _installed_name(self, value: Any) -> str | None:
        """The name of a function or class that any process would import from an installed package."""
        if isinstance(value, np.ufunc):
            return value.__name__ if vars(np).get(value.__name__) == value else None
        module, name = getattr(value, "__module__", None), getattr(value, "__qualname__", None)
        if not (isinstance(module, str) and isinstance(name, str) and is_installed(module)):
            return None
        if hasattr(value, "py_func") or _is_record(value) or "<" in name:
            return None
        # A wrapper may have borrowed the name of what it wraps.
        found = functools.reduce(
            lambda home, part: getattr(home, part, None), name.split("."), sys.modules.get(module)
        )
        if not (found is value or inspect.isclass(value)):
            return None
        package = module.partition(".")[0]
        if package == "tabgym" and type(value).__module__.startswith("numba."):
            return None
        self.packages.add(package)
        # tabgym's classes keep their names when they move to another module.
        return f"{package if package == 'tabgym' and inspect.isclass(value) else module}.{name}"

    def _module(self, module: ModuleType, names: tuple[str, ...] | None) -> Iterator[Any]:
        package = module.__name__.partition(".")[0]
        yield module.__name__
        if is_installed(package):
            self.packages.add(package)
            if names is None or package in sys.stdlib_module_names or package in ("numba", "numpy"):
                return
        # `vars` would lack what a package exports lazily.
        for name in dir(module):
            if name in names if names is not None else not name.startswith("__"):
                yield name, self._text(getattr(module, name, None), names)

    def _function(self, function: FunctionType) -> Iterator[Any]:
        instructions, names, imports, strings = _read(function.__code__)
        used = [function.__globals__[name] for name in names if name in function.__globals__]
        for cell in function.__closure__ or ():
            with contextlib.suppress(ValueError):  # not yet assigned
                used.append(cell.cell_contents)
        for name in imports:
            with contextlib.suppress(ImportError):
                if name and not is_installed(name):
                    used.append(importlib.import_module(name))
        yield function.__qualname__, instructions, *filter(None, map(_file_digest, strings))
        yield self._text((function.__defaults__, function.__kwdefaults__))
        yield [self._text(item, names) for item in used]

    def _state(self, value: Any) -> Any:
        """What an object consists of: its attributes, and whatever else copying it would take."""
        kind = type(value)
        if kind.__module__.startswith("tabgym.") and callable(getattr(value, "fingerprint", None)):
            return value.fingerprint()
        if kind.__module__.startswith("pandas") and hasattr(value, "axes"):
            return value.to_numpy(), [axis.tolist() for axis in value.axes]
        if isinstance(value, property):
            return value.fget, value.fset
        if isinstance(value, functools.cached_property):
            return value.func
        if inspect.ismethod(value) or isinstance(value, classmethod | staticmethod):
            return value.__func__, getattr(value, "__self__", None)
        try:
            reduced = copyreg.dispatch_table.get(kind, lambda item: item.__reduce_ex__(4))(value)
        except Exception:  # each class has its own way to say that it cannot be copied
            self.complete = False
            return None
        if isinstance(reduced, str):
            return reduced
        build, arguments, state, *containers = (*reduced, None, None, None)[:5]
        if isinstance(state, dict):
            # A class may leave attributes out of its copies. Ours leave out only what follows from the others,
            # and so does a cached property.
            ours = getattr(kind.__getstate__, "__module__", "").startswith("tabgym.")
            attributes = {} if ours else getattr(value, "__dict__", {})
            state = {
                name: item
                for name, item in sorted({**attributes, **state}.items(), key=_by_name)
                if name not in self._ignore
                and not isinstance(getattr(kind, str(name), None), functools.cached_property)
            }
        return build, arguments, state, [list(items or ()) for items in containers]


def fingerprint(value: Any) -> str:
    """The digest of `Fingerprint(value)`."""
    return Fingerprint(value).digest


@functools.cache
def is_installed(module: str) -> bool:
    """Whether a module belongs to Python, tabgym or another installed package, and so is not the user's own code."""
    package = module.partition(".")[0]
    if package in ("tabgym", "builtins"):
        return True
    try:
        spec = None if package == "__main__" else importlib.util.find_spec(package)
    except ValueError:  # a module made at run time
        return False
    origin = (spec and spec.origin) or ""
    standard = origin in ("built-in", "frozen") or origin.startswith(sys.base_prefix)
    return (standard and package in sys.stdlib_module_names) or any(
        folder in origin for folder in ("site-packages", "dist-packages")
    )


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def _file_digest(text: str) -> str:
    """The hash of the file that a string names, if any, since code may read it at any time."""
    if "." not in text or not os.path.isfile(text):  # noqa: PTH113, since Path raises on a long string
        return ""
    try:
        with Path(text).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return ""


def _by_name(item: tuple[Any, Any]) -> str:
    return str(item[0])


def _is_record(value: Any) -> bool:
    """Whether a class is a named tuple or an enumeration, whose layout compiled code depends on."""
    return inspect.isclass(value) and (hasattr(value, "_fields") or bool(getattr(value, "__members__", None)))


def _members(kind: type) -> Any:
    """What the author of a class defined in it, without Python's bookkeeping."""
    members = sorted(vars(kind).items(), key=_by_name)
    if _is_record(kind):
        layout = [repr(getattr(kind, name, None)) for name in ("_fields", "_field_defaults", "__members__")]
        if is_installed(kind.__module__) or issubclass(kind, enum.Enum):
            return layout
        return layout, [item for item in members if getattr(item[1], "__module__", None) == kind.__module__]
    return [
        (name, member)
        for name, member in members
        if not inspect.ismemberdescriptor(member)
        and (callable(member) or isinstance(member, classmethod) or not name.startswith(("__", "_abc_")))
        and name != "__signature__"
    ]


@functools.lru_cache(4096)
def _read(code: CodeType) -> tuple[str, tuple[str, ...], tuple[str, ...], tuple[str, ...]]:
    """A hash of some code, and the names, imported modules and strings in it, nested functions included.

    Constants count where they are loaded. A docstring is never loaded, and only shifts the others' positions.
    """
    names = list(code.co_names)
    imports: list[str] = []
    strings: list[str] = []
    parts: list[Any] = [code.co_names, code.co_varnames, code.co_argcount, code.co_exceptiontable]
    high = 0
    for operation, low in zip(code.co_code[::2], code.co_code[1::2], strict=True):
        argument: Any = high | low
        high = argument << 8 if operation == dis.EXTENDED_ARG else 0
        if operation == _IMPORT:
            imports.append(code.co_names[argument])
        elif operation in dis.hasconst and isinstance(constant := code.co_consts[argument], CodeType):
            argument, inner_names, inner_imports, inner_strings = _read(constant)
            names += inner_names
            imports += inner_imports
            strings += inner_strings
        elif operation in dis.hasconst:
            argument = sorted(map(repr, constant)) if isinstance(constant, frozenset) else constant
            strings += [constant] if isinstance(constant, str) else []
        if operation:  # 0 marks the interpreter's inline caches
            parts += operation, argument
    return _hash(repr(parts)), tuple(dict.fromkeys(names)), tuple(imports), tuple(strings)
