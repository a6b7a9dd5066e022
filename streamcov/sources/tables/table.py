"""What the table formats have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streamcov.errors import InputError
from streamcov.sources.tables.cells import BadCell, Numbers

SAMPLE_ROWS = 200


def is_text(kind: Any) -> bool:
    return pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind)


@dataclass(frozen=True, slots=True)
class Block:
    """Some rows of some columns."""

    first: int
    n_rows: int
    columns: list[int]
    cells: Callable[[Sequence[int]], Any]  # one Arrow array with these of the columns, end to end


class Table(ABC):
    names: list[str]
    numeric: list[bool]  # for each column

    def __init__(self, title: str, numbers: Numbers) -> None:
        self.title, self.numbers = title, numbers
        self.unused = set[int]()  # trailing columns that stray separators made
        self.index = set[int]()  # the columns that the file declares to be labels
        self.units = dict[str, str]()
        self.details = dict[str, Any]()  # how the file was read

    @abstractmethod
    def blocks(self, columns: list[int], together: bool) -> Iterator[Block]:
        """All cells of these columns; if `together`, in whole rows."""

    def place(self, row: int) -> str:
        return f"row {row + 1:,}"

    def first_values(self, columns: list[int]) -> NDArray[np.floating]:
        """An array (columns, some rows)."""
        block = next(self.blocks(columns, together=True), None) if columns else None
        return np.zeros((len(columns), 0)) if block is None else self.values(block, columns)[:, :SAMPLE_ROWS]

    def values(self, block: Block, columns: Sequence[int]) -> NDArray[np.floating]:
        """An array (columns, rows)."""
        flat = block.cells(columns)
        if not is_text(flat.type):
            kind = pa.float32() if pa.types.is_float32(flat.type) else pa.float64()
            return np.asarray(flat.cast(kind, safe=False)).reshape(len(columns), -1)
        try:
            return self.numbers.read(flat.cast(pa.string())).reshape(len(columns), -1)
        except BadCell as cell:
            column, row = divmod(cell.index, block.n_rows)
            raise InputError(
                f"{self.title}, {self.place(block.first + row)}, column {self.names[columns[column]]!r}: {cell.text!r} "
                f"is not a number with {self.numbers.decimal!r} as its decimal mark. Correct it, or give "
                "--na-values if it means a missing value."
            ) from None
