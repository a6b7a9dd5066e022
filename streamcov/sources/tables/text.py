"""CSV, TSV and tables set apart by spaces, perhaps compressed."""

import csv
import io
import re
import statistics
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from streamcov.errors import InputError
from streamcov.options import Options
from streamcov.sources.tables.cells import Numbers, tidy
from streamcov.sources.tables.columns import MOST_SHOWN
from streamcov.sources.tables.header import COMMENT, find_head
from streamcov.sources.tables.table import Block, Table

FEWEST_HEAD_LINES, MOST_HEAD_LINES, HEAD_BYTES = 12, 1000, 1_000_000
BLOCK_BYTES, LONGEST_LINE = 8_000_000, 400_000_000
ROW_END = "\x1e"
PLINK_TABLES = (".eigenvec", ".cov", ".covar", ".qcovar", ".fam")
SEPARATORS = ["\t", ";", "|", ","]  # in the order of preference, since the later ones also occur inside cells


def _encoding(path: Path) -> str:
    """That of a byte order mark; else UTF-8, unless only the Windows code page reads the first lines."""
    from bs4 import UnicodeDammit  # slow to import, and only text needs it

    with io.BufferedReader(pa.input_stream(path)) as stream:
        lines = stream.read(HEAD_BYTES) + stream.readline(LONGEST_LINE)
    lines += bytes(len(lines) % 2)  # a line of UTF-16 ends with two bytes
    return UnicodeDammit(lines, user_encodings=["utf-8", "cp1252"]).original_encoding or "utf-8"


def _separator(lines: list[str]) -> str | None:
    """None for runs of spaces. The later lines decide, since titles come first."""
    lines = [line for line in re.sub(r'"[^"]*"', "x", "".join(lines)).splitlines() if line.strip()]
    lines = [line[:50_000] for line in lines if not line.startswith(COMMENT)] or lines
    late = [
        re.sub(r"[^\t;|,]+", "x", line)[:2000] for line in lines[len(lines) // 2 :][:20]
    ]  # the sniffer is slow on text
    sniffer = csv.Sniffer()
    sniffer.preferred = SEPARATORS
    # It wants rows of equal length, and a footer or a ragged row is for the reader to name.
    usual = Counter(late).most_common(1)[0][0]
    try:
        return sniffer.sniff("\n".join(late), "".join(SEPARATORS)).delimiter
    except csv.Error:
        return next((separator for separator in SEPARATORS if separator in usual), None)


def _take_columns(cells: Any, starts: NDArray[np.intp], columns: Sequence[int]) -> Any:
    return cells.take(np.add.outer(columns, starts).ravel())


class TextTable(Table):
    def __init__(self, path: Path, options: Options, memory: int) -> None:
        super().__init__(str(path), Numbers(options.na_values))
        self._path, self._encoding = path, _encoding(path)
        self._block_bytes = min(BLOCK_BYTES, memory // 100)  # its cells take many times their text
        lines = self._first_lines()
        if not any(line.strip() for line in lines):
            raise InputError(f"{path} is empty. Export it again.")
        self._separator = _separator(lines) or " "
        rows = partial(csv.reader, list(map(self._trimmed, lines)), delimiter=self._separator, skipinitialspace=True)
        reader = rows()
        widths, ends = zip(*((len(row), reader.line_num) for row in reader), strict=True)
        hidden = max(0, statistics.median_high(widths[len(widths) // 2 :]) - 2 * MOST_SHOWN)
        head = find_head(rows, hidden, options.header, self.numbers, self._separator == ";")
        self.names = head.names or [str(k) for k in range(len(head.numeric))]
        self.names[:2] = ["FID", "IID"] if not head.names and path.suffix in PLINK_TABLES else self.names[:2]
        self.numeric, self.unused, self.numbers = head.numeric, head.unused, head.numbers
        self.units = {f"units of {name}": unit for name, unit in zip(self.names, head.units, strict=False)}
        self._skipped, self._passed = (0, *ends)[head.start], list[int]()
        self.details = {
            "separator": self._separator,
            "decimal": self.numbers.decimal,
            "header": head.names is not None,
            "first_line": self._skipped + 1,
            **({"samples_are_columns": True} if any(line.startswith("!series_matrix") for line in lines) else {}),
        }

    def _opened(self) -> io.TextIOWrapper:
        return io.TextIOWrapper(pa.input_stream(self._path), self._encoding, "replace")

    def _trimmed(self, line: str) -> str:
        return " ".join(line.split()) + "\n" if self._separator == " " else line

    def _first_lines(self) -> list[str]:
        lines, size, nulls = list[str](), 0, 0
        with self._opened() as file:
            while len(lines) < (MOST_HEAD_LINES if size < HEAD_BYTES else FEWEST_HEAD_LINES):
                if not (line := file.readline(LONGEST_LINE)):
                    break
                if len(line) == LONGEST_LINE:
                    raise InputError(f"{self.title} has a line of over {LONGEST_LINE:,} characters. Store it as Zarr.")
                lines.append(line.replace("\0", "").lstrip("\ufeff"))
                size, nulls = size + len(line), nulls + line.count("\0")
        if nulls > size // 50:
            raise InputError(
                f"{self.title} is not in a format that streamcov reads: Zarr, NetCDF, .npy, PLINK, VCF, BCF, AnnData, "
                "10x, Parquet, or a text table."
            )
        return lines

    def place(self, row: int) -> str:
        line = self._skipped + row + 1
        for passed in self._passed:
            line += passed <= line
        return f"line {line:,}"

    def _texts(self) -> Iterator[str]:
        """Whole rows: a block does not end inside quotes."""
        with self._opened() as file:
            deque(islice(file, self._skipped), 0)
            while text := "".join(map(self._trimmed, file.readlines(self._block_bytes))):
                for line in islice(file, MOST_HEAD_LINES if '"' in text and text.count('"') % 2 else 0):
                    text += self._trimmed(line)
                    if line.count('"') % 2:
                        break
                yield text.lstrip("\ufeff") + "\n" * (not text.endswith("\n"))

    def _cells(self, text: str) -> Any:
        """All cells in one column, with ROW_END after each row. Readers take microseconds for each column of
        each block, which for a wide table is far more than the reading itself."""
        column = (
            text.replace(ROW_END, " ")
            .encode()
            .replace(b"\n", f"\n{ROW_END}\n".encode())
            .replace(self._separator.encode(), b"\n")
        )
        table = pyarrow.csv.read_csv(
            pa.py_buffer(column),
            pyarrow.csv.ReadOptions(use_threads=False, block_size=len(column) + 1, column_names=["cell"]),
            pyarrow.csv.ParseOptions(delimiter=self._separator, newlines_in_values=True, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(column_types={"cell": pa.string()}, check_utf8=False),
        )
        cells = table["cell"].combine_chunks()
        if '"' in text:  # what stood inside quotes is put back
            cells = pc.replace_substring(pc.replace_substring(cells, f"\n{ROW_END}\n", " "), "\n", self._separator)
        return cells

    def _pass_over(self, cells: Any, row: int) -> None:
        """Blank lines, comments and footers. A row of another length that has numbers is an error."""
        start = cells[0].as_py().lstrip()[:1]
        if start not in COMMENT and (start.isdigit() or self.numbers.is_number(tidy(cells)).any()):
            raise InputError(
                f"{self.title}, {self.place(row)}: there are {len(cells):,} cells, not {len(self.names):,} as in the "
                "other rows. Correct the row, or export the file again if it is truncated."
            )
        self._passed.append(self._skipped + len(self._passed) + row + 1)

    def blocks(self, columns: list[int], together: bool) -> Iterator[Block]:
        first, self._passed = 0, []  # the first block may have been read before
        for text in self._texts():
            cells = self._cells(text)
            ends = np.flatnonzero(pc.equal(cells, ROW_END))
            if not len(ends) or ends[-1] + 1 < len(cells):
                raise InputError(f"{self.title}, {self.place(first + len(ends))}: a quote is not closed. Close it.")
            starts = np.append(0, ends[:-1] + 1)
            whole = ends - starts == len(self.names)
            for passed, k in enumerate(np.flatnonzero(~whole).tolist()):
                self._pass_over(cells[starts[k] : ends[k]], first + k - passed)
            block = Block(first, int(whole.sum()), columns, partial(_take_columns, cells, starts[whole]))
            for k in self.unused:
                if (row := pc.index(pc.equal(tidy(block.cells([k])), ""), False).as_py()) >= 0:
                    place = self.place(first + row)
                    raise InputError(f"{self.title}, {place}: column {k + 1} has a value but no name. Give it one.")
            if block.n_rows:
                yield block
            first += block.n_rows
