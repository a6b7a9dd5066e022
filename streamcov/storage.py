"""Paths on a local disk, and URLs that fsspec reaches. An object store has no folders and no renaming.

Nothing here is for speed. pathlib and shutil do the work on a disk, and fsspec at a URL. What is added are the promises
that none of them makes: a file appears whole or not at all, a removal follows no link, and a URL keeps its query.
"""

import io
import os
import shutil
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import Any, cast

from streamcov.errors import InputError, cause, public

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
        raise InputError(f"Cannot use the URL {text}: {error}.") from cause(error, text)


def _files(path: Any) -> Any:
    return path.fs


def _key(path: Any) -> str:
    return path.path


def is_web(path: Path) -> bool:
    """A web server need not list its folders, nor say truly when a file has changed."""
    return str(path).startswith(("http://", "https://"))


def name_of(path: Path) -> str:
    """Without a query."""
    return str(path).partition("?")[0].rstrip("/").rpartition("/")[2] if is_web(path) else path.name


def sibling(path: Path, name: str) -> Path:
    """With the same query."""
    if not is_web(path):
        return path.with_name(name)
    address, mark, query = str(path).partition("?")
    return as_path(f"{address.rpartition('/')[0]}/{name}{mark}{query}")


def is_within(path: Path, other: Path) -> bool:
    """Whether it is that file, or in that folder, by any link."""
    if is_url(path) or is_url(other):
        return f"{path}/".startswith(f"{str(other).rstrip('/')}/")
    places = (place for start in (path, path.resolve()) for place in (start, *start.parents))
    return other.exists() and any(place.exists() and place.samefile(other) for place in places)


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
        note.write_text(public(str(folder)))
    if not is_url(folder):
        folder.mkdir(0o700)
    return folder


def remove(path: Path) -> None:
    """A file or a whole folder, if it is there. Of a link, only the link."""
    if is_url(path):
        if path.exists():
            _files(path).rm(_key(path), recursive=True)
    elif path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def remove_files(paths: list[Path]) -> None:
    if paths and is_url(paths[0]):
        _files(paths[0]).rm([_key(path) for path in paths])
        return
    for path in paths:
        path.unlink(missing_ok=True)


def move(source: Path, target: Path) -> None:
    """A file or a folder, within one file system. What else a folder there holds stays."""
    if is_url(source):
        copy(source, target)
    elif source.is_dir() and target.is_dir():
        for child in list(source.iterdir()):
            move(child, target / child.name)
    else:
        source.rename(target)
    remove(source)


def files_under(folder: Path) -> list[str]:
    """By their names within it. A link counts as a file."""
    if is_url(folder):
        return [str(Path(name).relative_to(_key(folder))) for name in _files(folder).find(_key(folder))]
    return [
        Path(parent, name).relative_to(folder).as_posix()
        for parent, folders, names in os.walk(folder)
        for name in names + [name for name in folders if Path(parent, name).is_symlink()]
    ]


def _listing(path: Path) -> dict[str, Any]:
    """Each file at or under the path, through links too, with what changes when it is written."""
    if is_url(path):
        found = _files(path).find(_key(path), detail=True).items()
        return {name: about.get("ETag") or about.get("etag") for name, about in found}
    walk = os.walk(path, followlinks=True)
    names = [os.path.join(folder, name) for folder, _, names in walk for name in names]  # noqa: PTH118
    stats = {name: os.stat(name) for name in names or [str(path)]}  # noqa: PTH116
    # Where times are whole seconds, a file that was just written could be written again at the same time.
    recent = {name for name, stat in stats.items() if stat.st_mtime % 1 == 0 and abs(time.time() - stat.st_mtime) < 3}
    return {name: None if name in recent else (s.st_size, s.st_mtime_ns, s.st_ctime_ns) for name, s in stats.items()}


def stamps(path: Path) -> list[Any] | None:
    """What differs once anything at or under the path is written; None where nothing is sure to."""
    found = {} if is_web(path) else _listing(path)
    return sorted(found.items()) if found and all(found.values()) else None


def copy(source: Path, target: Path) -> None:
    """A file or a whole folder, from anywhere to anywhere."""
    root = _key(source) if is_url(source) else str(source)
    names = [root] if is_web(source) else list(_listing(source))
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
    """A local name to write to, which becomes `path` whole if the block ends well. A task may run twice.

    It keeps the permissions of any file that it replaces.
    """
    folder = Path(tempfile.gettempdir()) if is_url(path) else path.parent
    temporary = folder / UNFINISHED.replace("*", uuid.uuid4().hex)
    try:
        if replaces := not is_url(path) and path.is_file():
            temporary.touch(0o600)
        yield temporary
        if replaces and not temporary.stat().st_size:  # nothing was written
            return
        if replaces:
            shutil.copymode(path, temporary)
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
