"""CSV, TSV and tables set apart by spaces, perhaps compressed."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import charset_normalizer
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from streamcov.errors import InputError
from streamcov.sources.source import Request
from streamcov.sources.tables.cells import tidy
from streamcov.sources.tables.header import find_head
from streamcov.sources.tables.table import Table

FEWEST_HEAD_LINES, MOST_HEAD_LINES, HEAD_BYTES = 12, 1000, 1_000_000
MOST_BLOCK_BYTES, LONGEST_LINE = 16_000_000, 400_000_000
SEPARATORS = ["\t", ";", "|", ","]  # in the order of preference, since the later ones also occur inside cells


def _encoding(path: Path) -> str:
    with pa.input_stream(path) as stream:
        start = stream.read(2**16)
    start = start[: max(start.rfind(b"\n"), start.rfind(b",")) // 2 * 2] or start  # not within a character
    match = charset_normalizer.from_bytes(start, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=0.5).best()
    if match is None or str(match).count("\0") > len(start) // 50:
        raise InputError(
            f"{path} is not in a format that streamcov reads: Zarr, NetCDF, .npy, PLINK, VCF, BCF, AnnData, Parquet, "
            "or a text table in UTF-8."
        )
    return "utf-8-sig" if match.encoding == "utf_8" else match.encoding


def _separator(lines: list[str]) -> str | None:
    """None for runs of spaces. The later lines decide, since titles come first."""
    lines = [line for line in re.sub(r'"[^"]*"', "x", "".join(lines)).splitlines() if line.strip()]
    late = [re.sub(r"[^\t;|,]+", "x", line) for line in lines[len(lines) // 2 :][:20]]  # the sniffer is slow on text
    sniffer = csv.Sniffer()
    sniffer.preferred = SEPARATORS
    # It wants rows of equal length, and a footer or a ragged row is for the reader to name.
    usual = Counter(late).most_common(1)[0][0]
    try:
        return sniffer.sniff("\n".join(late), "".join(SEPARATORS)).delimiter
    except csv.Error:
        return next((separator for separator in SEPARATORS if separator in usual), None)


class TextTable(Table):
    """pyarrow splits the rows into text, and all of a block's cells become numbers in one call."""

    def __init__(self, path: Path, request: Request) -> None:
        self.title, self._path, self._encoding = str(path), path, _encoding(path)
        lines = self._first_lines()
        if not any(line.strip() for line in lines):
            raise InputError(f"{path} is empty. Export it again.")
        separator = _separator(lines)
        self._separator = separator or "\t"
        if separator is None:
            self._rewrite_with_tabs(request.scratch() / "table.tsv")
            lines = self._first_lines()
        reader = csv.reader(lines, delimiter=self._separator, skipinitialspace=True)
        rows, ends = zip(*((row, reader.line_num) for row in reader), strict=True)
        head = find_head(list(rows), request.options.header, request.options.na_values, separator == ";")
        self.names = head.names or [str(k) for k in range(len(head.numeric))]
        self.numeric, self.unused, self.numbers = head.numeric, head.unused, head.numbers
        self._skipped, self._passed = (0, *ends)[head.start], list[int]()
        # Each block has a price for each column, so wide tables need large ones.
        longest = max(map(len, lines))
        self._block_bytes = max(2**21, min(100 * longest, MOST_BLOCK_BYTES), 4 * longest)
        self.details = {
            "separator": separator or " ",
            "decimal": self.numbers.decimal,
            "header": head.names is not None,
            "first_line": self._skipped + 1,
        }

    def _opened(self) -> io.TextIOWrapper:
        return io.TextIOWrapper(pa.input_stream(self._path), self._encoding, "replace")

    def _first_lines(self) -> list[str]:
        lines, size = list[str](), 0
        with self._opened() as file:
            while len(lines) < (MOST_HEAD_LINES if size < HEAD_BYTES else FEWEST_HEAD_LINES):
                if not (line := file.readline(LONGEST_LINE)):
                    break
                if len(line) == LONGEST_LINE:
                    raise InputError(f"{self.title} has a line of over {LONGEST_LINE:,} characters. Store it as Zarr.")
                lines.append(line.replace("\0", ""))
                size += len(line)
        return lines

    def _rewrite_with_tabs(self, copy: Path) -> None:
        """pyarrow takes one character as the separator, not a run of them."""
        with self._opened() as file, copy.open("w", encoding="utf-8", newline="") as out:
            rows = csv.reader((line.strip() for line in file), delimiter=" ", skipinitialspace=True)
            csv.writer(out, delimiter="\t").writerows(rows)
        self._path, self._encoding = copy, "utf-8"

    def place(self, row: int) -> str:
        line = self._skipped + row + 1
        for passed in self._passed:
            line += passed <= line
        return f"line {line:,}"

    def _batches(self) -> Iterator[Any]:
        ragged: list[Any] = []

        def judge(row: Any) -> str:
            """Blank lines, comments and footers are passed over. A row of another length that has numbers is not."""
            cells = tidy(pa.array(row.text.split(self._separator)))
            if row.text.lstrip().startswith("#") or not (self.numbers.is_number(cells).any() or row.text[:1].isdigit()):
                self._passed.append(row.number)
                return "skip"
            ragged.append(row)
            return "error"

        names = [str(k) for k in range(len(self.names))]
        reading = pyarrow.csv.ReadOptions(
            use_threads=False,
            block_size=self._block_bytes,
            skip_rows=self._skipped,
            column_names=names,
            encoding=self._encoding.removesuffix("-sig"),
        )
        parsing = pyarrow.csv.ParseOptions(
            delimiter=self._separator, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=judge
        )
        converting = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()))
        try:
            yield from pyarrow.csv.open_csv(self._path, reading, parsing, converting)
        except pa.ArrowInvalid as error:
            if not ragged:
                raise InputError(
                    f"Cannot read {self.title}: {error}. Check its quotes, and that it is whole."
                ) from error
            raise InputError(
                f"{self.title}, line {ragged[0].number:,}: there are {ragged[0].actual_columns:,} cells, not "
                f"{len(names):,} as in the other rows. Correct the row, or export the file again if it is truncated."
            ) from None

    def blocks(self, columns: list[int], together: bool) -> Iterator[tuple[int, list[int], list[Any]]]:
        first = 0
        for batch in self._batches():
            arrays = batch.columns
            for k in self.unused:
                if (row := pc.index(pc.equal(tidy(arrays[k]), ""), False).as_py()) >= 0:
                    place = self.place(first + row)
                    raise InputError(f"{self.title}, {place}: column {k + 1} has a value but no name. Give it one.")
            if len(batch):
                yield first, columns, [arrays[k] for k in columns]
            first += len(batch)
