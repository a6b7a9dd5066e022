"""From paths and patterns to the files that they stand for."""

import glob
import os
import re
from pathlib import Path
from typing import Any

from streamcov.errors import InputError
from streamcov.sources.zarr_store import is_store
from streamcov.storage import as_path, is_web, name_of, sibling

# The endings of each file set's main file, and of the files that go with it.
SETS = {
    (".bed",): (".bim", ".fam"),
    (".pgen",): (".pvar", ".pvar.zst", ".bim", ".psam", ".fam"),
    ("matrix.mtx.gz", "matrix.mtx"): tuple(
        f"{name}.tsv{packed}" for name in ("features", "genes", "barcodes") for packed in (".gz", "")
    ),
}
INDEXES = {".tbi", ".csi", ".log", ".nosex", ".crc"}  # that a pattern for their data files also matches
PARQUET = {".parquet", ".parq", ".pq"}


def natural_order(name: Any) -> list[Any]:
    """So that chr2 comes before chr10."""
    return [int(part) if part.isdecimal() else part.lower() for part in re.split(r"(\d+)", str(name))]


def _stem(path: Path, endings: tuple[str, ...]) -> str | None:
    name = name_of(path)
    return next((name[: -len(ending)] for ending in endings if name.lower().endswith(ending)), None)


def _existing(path: Path, stem: str, endings: tuple[str, ...]) -> list[Path]:
    files = (sibling(path, stem + spelled) for ending in endings for spelled in (ending, ending.upper()))
    return [file for file in files if file.exists()]


def file_set(path: Path) -> list[Path]:
    """It, and the files that are read with it."""
    stems = ((_stem(path, mains), others) for mains, others in SETS.items())
    return [path, *(file for stem, others in stems if stem is not None for file in _existing(path, stem, others))]


def companion(path: Path, *endings: str) -> Path:
    """The first such file of the set."""
    stem = next(stem for mains in SETS if (stem := _stem(path, mains)) is not None)
    if not (found := _existing(path, stem, endings)):
        raise InputError(f"{path} needs {sibling(path, stem + endings[0])} beside it. Copy the whole file set.")
    return found[0]


def _main_file(path: Path) -> Path:
    stems = [(stem, mains) for mains, others in SETS.items() if (stem := _stem(path, others)) is not None]
    found = [file for stem, mains in stems for file in _existing(path, stem, mains)]
    if stems and not found and ".tsv" not in name_of(path).lower():
        raise InputError(
            f"{path} needs {sibling(path, stems[0][0] + stems[0][1][0])} beside it. Copy the whole file set."
        )
    return found[0] if found else path


def _matching(pattern: Path) -> list[Path]:
    fixed = next((parent for parent in pattern.parents if not glob.has_magic(str(parent))), pattern)
    rest = "/".join(pattern.parts[len(fixed.parts) :])
    return [path for path in fixed.glob(rest) if not path.name.startswith(".")] if glob.has_magic(rest) else []


def _in_folder(folder: Path) -> list[Path]:
    """A 10x matrix, or the parts of a Parquet data set, whose subfolders are named like year=2020."""
    files = [path for path in folder.glob("*") if path.name[0] not in "._"]
    parts = [part for path in files if "=" in path.name and path.is_dir() for part in _in_folder(path)]
    matrices = [path for path in files if path.name.lower().endswith(("matrix.mtx.gz", "matrix.mtx"))]
    return matrices or parts + [path for path in files if path.suffix.lower() in PARQUET and not path.is_dir()]


def expand(pattern: Any) -> list[Path]:
    path = as_path(pattern)
    if is_store(path):
        return [path]
    if not is_web(path) and path.is_dir():
        return _in_folder(path) or [path]
    if path.exists():
        return [path]
    prefixed = _existing(path, name_of(path), (".bed", ".pgen"))[:1]  # as PLINK names a file set
    if not (found := prefixed or ([] if is_web(path) else _matching(path))):
        problem = "matches no file" if glob.has_magic(str(path)) else "does not exist"
        raise InputError(f"{path} {'cannot be fetched' if is_web(path) else problem}. Check the path.")
    return [file for path in found for file in (expand(path) if path.is_dir() else [path])]


def patterns_in(data: Any) -> list[Any]:
    """Empty for an object."""
    patterns = list(data) if isinstance(data, list | tuple) else [data]
    are_paths = all(isinstance(each, str | os.PathLike) or hasattr(type(each), "fs") for each in patterns)
    return patterns if are_paths else []


def main_files(patterns: list[Any]) -> list[Path]:
    paths = [path for pattern in patterns for path in expand(pattern)]
    paths = [path for path in paths if Path(name_of(path)).suffix.lower() not in INDEXES] or paths
    return sorted(set(map(_main_file, paths)), key=natural_order)


def files_behind(data: Any) -> list[Path]:
    """Every file or store that opening `data` reads."""
    return [file for path in main_files(patterns_in(data)) for file in file_set(path)]
