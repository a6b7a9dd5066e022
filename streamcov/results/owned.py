"""Which files in OUT are the result's own. No others are ever deleted, and nothing is deleted through a link."""

import json
import re
from contextlib import suppress
from pathlib import Path, PurePosixPath

from streamcov.storage import UNFINISHED, files_under, is_url, remove, remove_files, replacing

FILES = "files.json"
HARMLESS = (".DS_Store", "Thumbs.db", UNFINISHED, ".snakemake_timestamp")  # left by other tools, or by a kill
# Before 0.3.0 a result had no list, and these were its files.
UNLISTED = re.compile(
    r"summary\.json|report\.html|changes\.parquet|state/lengths\.npy|(state/)?edges/part-[^/]*\.parquet"
    r"|results\.zarr/((variables|band|graph)/([^/]+/)?)?zarr\.json|results\.zarr/(variables|band|graph)/[^/]+/c(/\d+)*"
)


def is_harmless(name: str) -> bool:
    return any(map(PurePosixPath(name).match, HARMLESS))


def write_list(folder: Path, names: list[str]) -> None:
    with replacing(folder / FILES) as temporary:
        temporary.write_text(json.dumps(sorted(set(names)), indent=0) + "\n")


def _listed(out: Path) -> list[str] | None:
    try:
        return [str(name) for name in json.loads((out / FILES).read_bytes())]
    except (FileNotFoundError, ValueError, TypeError):
        return None


def add(out: Path, name: str) -> None:
    if (listed := _listed(out)) is not None and name not in listed:
        write_list(out, [*listed, name])


def sort_out(out: Path, work: str) -> tuple[list[str], list[str]]:
    """The result's own files and the foreign ones, outside the folder `work`. A link in a folder's place is own."""
    names, listed = [name for name in files_under(out) if not name.startswith(f"{work}/")], _listed(out)
    if listed is None:
        links = {name for name in ("edges", "state", "results.zarr") if not is_url(out) and (out / name).is_symlink()}
        own = {*filter(UNLISTED.fullmatch, names), *links}
    else:
        own = {FILES, *listed, *(str(folder) for name in listed for folder in PurePosixPath(name).parents)}
    return [name for name in names if name in own], [name for name in names if not (name in own or is_harmless(name))]


def clear(out: Path, work: str) -> None:
    """Remove the result's files, the list last, and the folders that this leaves empty."""
    own, _ = sort_out(out, work)
    remove_files([out / name for name in own if name != FILES])
    folders = {folder for name in own for folder in PurePosixPath(name).parents if folder.name}
    for folder in () if is_url(out) else sorted(folders, reverse=True):
        with suppress(OSError):
            (out / folder).rmdir()
    remove(out / FILES)
