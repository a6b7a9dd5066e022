"""The results of finished tasks, kept so that a rerun need not repeat them."""

import hashlib
from pathlib import Path
from typing import Any

import numpy as np

from streamcov.storage import load_arrays, make_folder, replacing


def digest(*values: Any) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()[:24]


class Journal:
    """A result is an array, or a tuple of arrays and numbers. Nothing is pickled, so reading runs no code."""

    def __init__(self, folder: Path) -> None:
        self._folder = make_folder(folder)
        self._names = {path.stem for path in folder.glob("*.npz")}
        self.reused = 0

    def __contains__(self, name: str) -> bool:
        return name in self._names

    def save(self, name: str, result: Any) -> None:
        with replacing(self._folder / f"{name}.npz") as path, path.open("wb") as file:
            np.savez(file, *result) if isinstance(result, tuple) else np.savez(file, whole=result)
        self._names.add(name)

    def load(self, name: str) -> Any:
        with load_arrays(self._folder / f"{name}.npz") as file:
            values = [array if array.ndim else array.item() for array in file.values()]
            return values[0] if "whole" in file else tuple(values)

    def pinned(self, name: str, value: int) -> int:
        """The value that the first attempt gave, so that a rerun cuts its work into the same tasks."""
        if name not in self:
            self.save(name, value)
        return self.load(name)
