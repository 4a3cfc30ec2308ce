"""An agent's state as flat arrays by name.

A class lists its state in `saved`, which maps the names in a file to attribute paths, so that an attribute can be
renamed without a new file format. The attributes that a user's subclass adds are stored without being listed.
"""

import functools
import json
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from tabgym.agents.core.schedules import Rate
from tabgym.agents.core.settings import merged
from tabgym.agents.core.storage.encoding import UnstorableError, decode, encode
from tabgym.errors import ModelError
from tabgym.support.arrays import Array
from tabgym.support.fingerprints import Fingerprint

OWN_ATTRIBUTES = "own_attributes"


def export(agent: Any) -> dict[str, Array]:
    """See `BaseAgent.export_state`."""
    roots, name_of = _layout(agent.__class__)
    arrays = {name_of(path): array for root in roots for path, array in _flatten(root, getattr(agent, root))}
    own = {}
    for name, value in _own_attributes(agent).items():
        try:
            own[name] = encode(value, arrays, OWN_ATTRIBUTES)
        except UnstorableError as cause:
            if agent._as_built.get(name) != Fingerprint(value).digest:
                advice = (
                    f"keep it in arrays, numbers, lists or dicts, or give the class `unsaved = [{name!r}]`"
                )
                raise ValueError(f"cannot save the attribute {name}, which holds {cause}: {advice}") from None
    if own:
        arrays[OWN_ATTRIBUTES] = np.array(json.dumps(own))
    return arrays


def restore(agent: Any, stored: Mapping[str, Array]) -> None:
    """See `BaseAgent.restore_state`."""
    roots, name_of = _layout(agent.__class__)
    # Nothing is written until all is known to fit.
    values = {root: _restored(root, getattr(agent, root), stored, name_of) for root in roots}
    if OWN_ATTRIBUTES in stored:
        for name, encoded in json.loads(stored[OWN_ATTRIBUTES].item()).items():
            values[name] = decode(encoded, stored, like=vars(agent).get(name))
    for name, value in values.items():
        # A stored setting is already in effect, so this goes around `BaseAgent.__setattr__`.
        object.__setattr__(agent, name, _written_into(getattr(agent, name, None), value))


def digests_of_unstorable(agent: Any) -> dict[str, str]:
    """Fingerprints of the own attributes that no file can hold. One that never changes is rebuilt on loading."""
    digests = {}
    for name, value in _own_attributes(agent).items():
        try:
            encode(value, {}, name)
        except UnstorableError:
            digests[name] = Fingerprint(value).digest
    return digests


def _own_attributes(agent: Any) -> dict[str, Any]:
    """Those that a user's code has added, apart from caches and other names for the env."""
    kind = agent.__class__
    listed = {*_layout(kind)[0], *merged(kind, "unsaved")}
    return {
        name: value
        for name, value in vars(agent).items()
        if name not in agent._built_in_attributes
        and name not in listed
        and not isinstance(getattr(kind, name, None), functools.cached_property)
        and value is not agent.env
        and value is not agent.env.unwrapped
    }


@functools.lru_cache(256)
def _layout(cls: type) -> tuple[tuple[str, ...], Callable[[str], str]]:
    """The attributes that hold a class's state, and the function from a path within them to its stored name."""
    names = {path: name for name, path in merged(cls, "saved").items()}

    @functools.cache
    def name_of(path: str) -> str:
        parent, _, field = path.rpartition(".")
        return names.get(path) or (f"{name_of(parent)}.{field}" if parent else path)

    return tuple(dict.fromkeys(path.partition(".")[0] for path in names)), name_of


def _is_derived(value: Any) -> bool:
    """Read-only arrays come from the settings or the env, and are built anew."""
    return value is None or (isinstance(value, np.ndarray) and not value.flags.writeable)


def _fields(path: str, value: tuple[Any, ...]) -> list[tuple[str, Any]]:
    fields = getattr(value, "_fields", range(len(value)))
    if isinstance(value, Rate):  # its table follows from its other fields
        value = (*value[:-1], None)
    return [(f"{path}.{field}", item) for field, item in zip(fields, value, strict=True)]


def _flatten(path: str, value: Any) -> Iterator[tuple[str, Array]]:
    if isinstance(value, tuple):
        for field in _fields(path, value):
            yield from _flatten(*field)
    elif not _is_derived(value):
        if (array := np.asarray(value)).dtype == object:
            raise ValueError(f"cannot save {path}, a {type(value).__name__}: keep it in arrays and numbers")
        yield path, array


def _restored(path: str, fresh: Any, stored: Mapping[str, Array], name_of: Callable[[str], str]) -> Any:
    if isinstance(fresh, tuple):
        items = [_restored(*field, stored, name_of) for field in _fields(path, fresh)]
        return getattr(type(fresh), "_make", tuple)(items)
    name = name_of(path)
    if _is_derived(fresh):
        return fresh
    if name not in stored:
        raise ModelError(f"the stored agent lacks the table {name}")
    array = stored[name]
    if not isinstance(fresh, np.ndarray):
        return array.tolist()
    # A table may have grown, but a smaller one would be indexed past its end.
    fits = array.ndim == fresh.ndim and array.shape[1:] == fresh.shape[1:] and array.size >= fresh.size
    if array.dtype != fresh.dtype or not fits:
        found, needed = f"{array.dtype}{array.shape}", f"{fresh.dtype}{fresh.shape}"
        raise ModelError(f"the stored table {name} is {found}, but the agent needs {needed}")
    return array


def _written_into(fresh: Any, value: Any) -> Any:
    """`value`, in the arrays of `fresh` wherever they fit, so that other names for those arrays stay valid."""
    if isinstance(value, Rate):
        return value._replace(now=_written_into(getattr(fresh, "now", None), value.now))
    if isinstance(value, tuple) and isinstance(fresh, tuple) and len(value) == len(fresh):
        return getattr(type(value), "_make", tuple)(map(_written_into, fresh, value))
    if not isinstance(value, np.ndarray) or value is fresh:
        return value
    if isinstance(fresh, np.ndarray) and (fresh.shape, fresh.dtype) == (value.shape, value.dtype):
        if fresh.flags.writeable:
            fresh[...] = value
            return fresh
        if np.array_equal(fresh, value):
            return fresh
    return value.copy()
