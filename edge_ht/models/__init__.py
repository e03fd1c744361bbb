"""The models, by the type names that the command line, the daemon and model files use."""

import os
from pathlib import Path
from typing import Any

from edge_ht._core import available_simd, simd, use_simd
from edge_ht.errors import InputError, ModelFileError
from edge_ht.models import storage
from edge_ht.models.base import Model
from edge_ht.models.compact import CompactGAHT
from edge_ht.models.forests import ARF, LMHTForest
from edge_ht.models.table import Labels, Outcome, Table
from edge_ht.models.trees import GAHT, LMHT

__all__ = [
    "ARF",
    "DEFAULT_TYPE",
    "GAHT",
    "LMHT",
    "MODEL_TYPES",
    "CompactGAHT",
    "LMHTForest",
    "Labels",
    "Model",
    "Outcome",
    "Table",
    "available_simd",
    "create",
    "from_bytes",
    "load",
    "simd",
    "use_simd",
]

MODEL_TYPES: dict[str, type[Model]] = {
    model.kind: model for model in (CompactGAHT, LMHT, GAHT, ARF, LMHTForest)
}
DEFAULT_TYPE = CompactGAHT.kind


def create(kind: str, /, **arguments: Any) -> Model:
    if kind not in MODEL_TYPES:
        raise InputError(f"unknown model type {kind!r}; choose from {', '.join(MODEL_TYPES)}")
    return MODEL_TYPES[kind](**MODEL_TYPES[kind].known_arguments(arguments))


def from_bytes(data: bytes) -> Model:
    meta, core = storage.unpack(data)
    model_class = MODEL_TYPES.get(str(meta.get("type")))
    if model_class is None:
        raise ModelFileError(f"the model's type, {meta.get('type')!r}, needs a newer edge_ht")
    model = model_class.__new__(model_class)
    model._restore(meta, core)
    return model


def load(path: str | os.PathLike[str]) -> Model:
    """Open a model that `save` wrote, on this or any other machine."""
    with Path(path).open("rb") as file:
        start = file.read(len(storage.MAGIC))
        data = start + file.read() if start == storage.MAGIC else start
    try:
        return from_bytes(data)
    except ModelFileError as error:
        raise ModelFileError(f"{os.fspath(path)}: {error}") from None
