"""Paths on a local disk, and URLs that fsspec reaches. An object store has no folders and no renaming."""

import io
import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import Any, cast

from streamcov.errors import InputError

UNFINISHED = ".*.tmp"  # hidden, and without the suffix that Parquet readers look for


def is_url(path: Any) -> bool:
    return "://" in str(path)


def as_path(text: Any) -> Path:
    """Absolute, since workers have working directories of their own."""
    if not is_url(text):
        return Path(text).expanduser().absolute()
    try:
        from upath import UPath

        url = UPath(text, use_listings_cache=False)  # other processes write there too
        return Path(url.path) if "local" in url.fs.protocol else cast(Path, url)
    except ImportError as error:
        raise InputError(
            f"Reaching {text} needs a library that is not installed: {error}. Install streamcov with its cloud "
            "extra: pip install '.[cloud]' in its folder."
        ) from error
    except ValueError as error:
        raise InputError(f"Cannot use the URL {text}: {error}.") from error


def _files(path: Any) -> Any:
    return path.fs


def _key(path: Any) -> str:
    return path.path


def for_zarr(path: Path) -> Any:
    return str(path) if is_url(path) else path


def make_folder(path: Path) -> Path:
    if not is_url(path):
        path.mkdir(parents=True, exist_ok=True)
    return path


def new_folder(parent: Path, prefix: str = "", note: Path | None = None) -> Path:
    """Others may not read it, since it will hold the user's data. A `note` names it before it exists."""
    folder = make_folder(parent) / f"{prefix}{uuid.uuid4().hex}"
    if note:
        note.write_text(str(folder))
    if not is_url(folder):
        folder.mkdir(0o700)
    return folder


def remove(path: Path) -> None:
    """A file or a whole folder, if it is there."""
    if is_url(path):
        if path.exists():
            _files(path).rm(_key(path), recursive=True)
    elif path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def listing(path: Path) -> dict[str, tuple[Any, ...]]:
    """Each file at or under the path, with what changes when it is written."""
    if is_url(path):
        found = _files(path).find(_key(path), detail=True).items()
        return {name: tuple(str(about.get(k)) for k in ("size", "ETag", "etag", "mtime")) for name, about in found}
    names = [os.path.join(folder, name) for folder, _, names in os.walk(path) for name in names]  # noqa: PTH118
    stats = {name: os.stat(name) for name in names or [str(path)]}  # noqa: PTH116
    return {name: (stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for name, stat in stats.items()}


def copy(source: Path, target: Path) -> None:
    """A file or a whole folder, from anywhere to anywhere."""
    root = _key(source) if is_url(source) else str(source)
    names = list(listing(source))
    copies = [target.joinpath(*Path(name).relative_to(root).parts) for name in names]
    if is_url(source) and is_url(target) and _files(source) == _files(target):
        _files(source).copy(names, [_key(path) for path in copies])
        return
    for name, path in zip(names, copies, strict=True):
        make_folder(path.parent)
        with _files(source).open(name) if is_url(source) else Path(name).open("rb") as file, path.open("wb") as out:
            shutil.copyfileobj(file, out, 2**22)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A local name to write to, which becomes `path` whole if the block ends well. A task may run twice."""
    folder = Path(tempfile.gettempdir()) if is_url(path) else path.parent
    temporary = folder / UNFINISHED.replace("*", uuid.uuid4().hex)
    try:
        yield temporary
        if temporary.exists() and is_url(path):
            _files(path).put_file(str(temporary), _key(path))
        elif temporary.exists():
            temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def save_array(path: Path, array: Any) -> None:
    """As .npy. Given a real file, NumPy would report a full disk without saying that it is one."""
    import numpy as np

    with replacing(path) as temporary, temporary.open("wb") as file:
        np.save(SimpleNamespace(write=file.write), array)


def load_arrays(path: Path) -> Any:
    """An .npy or .npz file, here or at a URL."""
    import numpy as np

    return np.load(io.BytesIO(path.read_bytes()))


def read_range(path: Path, start: int, stop: int) -> bytes:
    """Of a URL."""
    return _files(path).cat_file(_key(path), start, stop)


def free_disk(path: Path) -> int:
    """The free bytes where `path` is, or would be."""
    if is_url(path):
        return 2**62
    return shutil.disk_usage(next(folder for folder in (path, *path.parents) if folder.exists())).free
