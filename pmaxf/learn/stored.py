"""How models are laid out in HDF5: a tree of arrays, plain values and classes that declare their `Fields`.

Loading never runs code from the file. `model_file` opens the files.
"""

import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from importlib import import_module
from typing import Any

import h5py
import numpy as np
import scipy.sparse as sp

from pmaxf.errors import InputError
from pmaxf.io.hdf5.container import attribute

_SEQUENCES = {"list": list, "tuple": tuple}
_SCALARS = (bool, int, float, str)
_CLASSES: dict[str, Any] = {}
"""The only classes that a file may name. Each enters when its module is imported."""


@dataclass(frozen=True)
class Fields:
    """What a file holds of a class, which says `stored = Fields("Name", "first second")` in its body.

    These names belong to the file format. To rename an attribute, add it to `attributes`. To add or drop a field, or
    change its meaning, append to `upgrades`.
    """

    kind: str
    """The class's name in files."""
    names: str
    """The fields, with spaces between them. One that an instance lacks, as before `fit`, is not written."""
    _: KW_ONLY
    attributes: Mapping[str, str] = field(default_factory=dict)
    """The attribute that holds a field, where their names differ."""
    transient: str = ""
    """Attributes that are not written, and load as None."""
    blank: Callable[[Any], Collection[str]] = lambda _: ()
    """The fields of this instance to write as None."""
    upgrades: Sequence[Callable[[dict[str, Any]], object]] = ()
    """Each edits the fields of one version, in place, into those of the next. The first takes version 1."""

    def __set_name__(self, owner: type, name: str) -> None:
        _CLASSES[self.kind] = owner

    @property
    def version(self) -> int:
        return 1 + len(self.upgrades)

    def of(self, instance: Any) -> dict[str, Any]:
        held, blank = dict(vars(instance)), self.blank(instance)
        values = {name: held.pop(own) for name, own in self._attributes().items() if own in held}
        if others := sorted(held.keys() - set(self.transient.split())):
            warnings.warn(f"A file does not hold these attributes of a {self.kind}: {others}.", stacklevel=2)
        return {name: None if name in blank else value for name, value in values.items()}

    def instance(self, values: dict[str, Any], version: int) -> Any:
        for upgrade in self.upgrades[version - 1 :]:
            upgrade(values)
        instance = object.__new__(_CLASSES[self.kind])
        vars(instance).update(dict.fromkeys(self.transient.split()))
        vars(instance).update({own: values[name] for name, own in self._attributes().items() if name in values})
        return instance

    def _attributes(self) -> dict[str, str]:
        return {name: self.attributes.get(name, name) for name in self.names.split()}


def store(parent: h5py.Group, name: str, value: Any) -> None:
    """Write `value` under `name`."""
    value = value.item() if isinstance(value, np.generic) else value
    marks: dict[str, Any]
    if value is None:
        marks = {"type": "None"}
        parent.create_group(name)
    elif isinstance(value, _SCALARS):
        marks = {"type": "scalar"}
        parent[name] = str(value) if isinstance(value, str) else value
    elif isinstance(value, np.ndarray):
        marks = {"type": {"U": "text", "T": "text", "O": "objects"}.get(value.dtype.kind, "array")}
        parent[name] = value if marks["type"] == "array" else value.astype(str).astype(h5py.string_dtype())
    else:
        marks, parts = _parts(value)
        group = parent.require_group(name)  # it exists if ranks are writing an array inside it
        for key, part in parts.items():
            store(group, key, part)
    parent[name].attrs.update(marks)


def restore(node: Any) -> Any:
    kind = attribute(node, "type")
    if isinstance(node, h5py.Dataset):
        is_text = h5py.check_string_dtype(node.dtype) is not None
        value = node.asstr()[()] if is_text else node[()]
        if kind == "scalar":
            return value if is_text else value.item()
        return np.asarray(value, {"text": str, "objects": object}.get(kind))
    if kind == "None":
        return None
    if kind in _SEQUENCES:
        return _SEQUENCES[kind](restore(node[str(position)]) for position in range(len(node)))
    if kind == "dict":
        return dict(zip(restore(node["keys"]), restore(node["values"]), strict=True))
    if kind == "csr":
        parts = _children(node)
        matrix = sp.csr_array((parts["data"], parts["indices"], parts["indptr"]), parts["shape"])
        matrix.check_format()
        return matrix
    # A public class loads on first use, and its module imports the classes of its parts.
    getattr(import_module("pmaxf"), kind, None)
    where = f"{node.file.filename} holds a {kind!r} at {node.name}"
    if kind not in _CLASSES:
        raise InputError(f"{where}, which pmaxf does not load. If a later pmaxf wrote it, upgrade.")
    fields, version = _CLASSES[kind].stored, attribute(node, "version", 1)
    if version > fields.version:
        raise InputError(f"{where} in version {version}, and this pmaxf reads up to {fields.version}. Upgrade pmaxf.")
    return fields.instance(_children(node), version)


def _children(group: h5py.Group) -> dict[str, Any]:
    return {name: restore(child) for name, child in group.items()}


def _parts(value: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """The HDF5 attributes and the children of the group that holds `value`."""
    if isinstance(fields := vars(type(value)).get("stored"), Fields):  # a subclass would come back as its parent
        return {"type": fields.kind, "version": fields.version}, fields.of(value)
    if isinstance(value, list | tuple):
        kind = "list" if isinstance(value, list) else "tuple"
        return {"type": kind}, {str(at): item for at, item in enumerate(value)}
    if isinstance(value, Mapping):
        return {"type": "dict"}, {"keys": list(value), "values": list(value.values())}
    if sp.issparse(value):
        matrix = sp.csr_array(value)
        return {"type": "csr"}, {name: getattr(matrix, name) for name in ("data", "indices", "indptr", "shape")}
    kind = type(value).__name__
    raise InputError(f"A {kind} cannot be stored; a model file holds only arrays and pmaxf's own classes.")
