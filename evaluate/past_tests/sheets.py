"""Files and DataFrames as named columns, in batches of Arrow arrays."""

import csv
import gzip
import io
import itertools
import re
import statistics
import warnings
import zipfile
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
lazy import openpyxl
lazy from pyarrow.parquet import ParquetFile

from formulasmith.errors import FormulasmithError, require_choice
from formulasmith.evaluate.past_tests.columns import candidates

MAX_BYTES = 8 << 30
HEADER_WITHIN = 50
"""How many lines at the top of a file are searched for the header."""
_MAX_LINE = 1 << 20
_BLOCK_BYTES = 4 << 20
_BATCH_ROWS = 1 << 17
_LARGEST_HELD_WORKBOOK = 20 << 20
"""The most unpacked bytes of a workbook that is loaded whole. Larger ones are streamed, which hides merged cells."""
_TOO_LARGE = f"it holds over {MAX_BYTES >> 30} GB. Sum it to one row for each variant first."

Batch = list[Any]
"""One Arrow array a column."""


class Sheet(NamedTuple):
    """An opened table: its column names, and its rows in batches that can be read once."""

    names: list[str]
    batches: Iterator[Batch]
    place: Callable[[int], str]
    """Turns a row's number below the header into words by which a user can find it, such as "line 12"."""
    titles: int = 0
    """The number of rows above the header."""


class BadRow(Exception):
    def __init__(self, row: int, cause: str) -> None:
        self.row, self.cause = int(row), cause


def open_file(path: Path, chosen: Mapping[str, str], encoding: str | None, sheet_name: str | None) -> Sheet:
    if path.stat().st_size > MAX_BYTES:
        raise FormulasmithError(_TOO_LARGE)
    if path.suffix.lower() == ".xlsx":
        return _open_workbook(path, chosen, sheet_name)
    if sheet_name is not None:
        raise FormulasmithError("only an .xlsx file has sheets. Leave out --sheet.")
    if path.suffix.lower() == ".parquet":
        file = ParquetFile(path)
        return _of_batches(file.schema_arrow.names, file.iter_batches(_BATCH_ROWS))
    return _Text(path, encoding or "utf-8-sig", chosen).sheet()


def open_frame(frame: Any) -> Sheet:
    """Open a DataFrame of pandas, Polars or any library that can convert to Arrow."""
    if hasattr(frame, "reset_index"):
        # The labels of a grouped frame are in its index.
        levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
        frame = frame.reset_index(levels) if levels else frame
        names = [" ".join(map(str, name)) if isinstance(name, tuple) else str(name) for name in frame.columns]
        # A column of objects may mix text and numbers, which no Arrow array can.
        columns = [
            pa.array(column.map(_cell_text, na_action="ignore") if column.dtype == object else column)
            for _, column in frame.items()
        ]
        table = pa.table(columns, names=names)
    else:
        table = pa.table(frame.collect() if hasattr(frame, "collect") else frame)
    return _of_batches(table.column_names, table.to_batches(_BATCH_ROWS))


def _of_batches(names: Sequence[str], batches: Iterable[Any]) -> Sheet:
    columns = ([*map(_text_or_numbers, batch.columns)] for batch in batches)
    return Sheet([name.strip() for name in names], columns, lambda row: f"row {row + 1}")


def _text_or_numbers(column: Any) -> Any:
    if pa.types.is_floating(column.type) or pa.types.is_decimal(column.type):
        numbers = column.cast(pa.float64())
        return pc.if_else(pc.is_nan(numbers), None, numbers)
    if pa.types.is_dictionary(column.type):
        return _text_or_numbers(column.dictionary).take(column.indices)
    if pa.types.is_integer(column.type):
        return column
    if pa.types.is_nested(column.type) or re.search("binary|extension", str(column.type)):
        return pa.array(["" if cell is None else str(cell) for cell in column.to_pylist()], pa.string())
    return column.cast(pa.string()).fill_null("")


def _cell_text(value: Any) -> str:
    """A cell as text. A number is written without a decimal mark, as in 25e-1, so it reads alike under either mark."""
    if isinstance(value, float | Decimal) and value % 1:
        whole, _, fraction = format(Decimal(str(value)), "f").partition(".")
        return f"{int(whole + fraction)}e-{len(fraction)}" if fraction else whole
    return "" if value is None else str(int(value) if isinstance(value, float | Decimal) else value)


def _transposed(rows: Sequence[Sequence[str]], width: int) -> Batch:
    return [pa.array([row[k] if k < len(row) else "" for row in rows], pa.string()) for k in range(width)]


def _open_workbook(path: Path, chosen: Mapping[str, str], sheet_name: str | None) -> Sheet:
    def texts(row: Sequence[Any]) -> list[str]:
        return [
            f"{_cell_text(Decimal(str(cell.value)) * 100)}%"
            if isinstance(cell.value, float | int) and "%" in cell.number_format
            else _cell_text(cell.value)
            for cell in row
        ]

    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
        if size > MAX_BYTES:
            raise FormulasmithError(_TOO_LARGE)
        with warnings.catch_warnings(action="ignore"):  # openpyxl's warnings are about styles.
            book = openpyxl.load_workbook(
                io.BytesIO(path.read_bytes()), read_only=size > _LARGEST_HELD_WORKBOOK, data_only=True
            )
    except zipfile.BadZipFile, KeyError, SyntaxError:
        raise FormulasmithError("it is not an Excel workbook. Save it again, or as CSV.") from None
    if sheet_name is not None:
        require_choice("sheet", sheet_name, book.sheetnames)
    headers = {}
    for sheet in book.worksheets if sheet_name is None else [book[sheet_name]]:
        if book.read_only:
            sheet.reset_dimensions()  # Some programs record too small a size, which would cut the table short.
        else:
            _fill_merged_labels(sheet)
        top = [*map(texts, itertools.islice(sheet.iter_rows(), HEADER_WITHIN)), []]
        line, names = max(enumerate(top), key=lambda row: (len(candidates(row[1], chosen)), -row[0]))
        headers[sheet.title] = len(candidates(names, chosen)), line, names
    title = max(headers, key=lambda title: headers[title][0])
    if len(tables := [repr(title) for title, (roles, _, _) in headers.items() if roles > 1]) > 1:
        raise FormulasmithError(
            f"the sheets {', '.join(tables[:8])} could each hold the tests. Choose with --sheet."
        )
    _, line, names = headers[title]
    rows = map(texts, itertools.islice(book[title].iter_rows(), line + 1, None))
    batches = (
        _transposed(part, len(names)) for part in iter(lambda: [*itertools.islice(rows, _BATCH_ROWS)], [])
    )
    return Sheet([name.strip() for name in names], batches, lambda row: f"row {line + row + 2}", line)


def _fill_merged_labels(sheet: Any) -> None:
    """Copy a merged text cell into each row that it spans. Numbers are not copied, as they would be counted twice."""
    for merged in [*sheet.merged_cells.ranges]:
        if isinstance(text := merged.start_cell.value, str):
            sheet.unmerge_cells(merged.coord)
            for row in range(merged.min_row, merged.max_row + 1):
                sheet.cell(row, merged.min_col, text)


class _Text:
    """A delimited text file. Its header line and delimiter are the pair under which most roles are recognised."""

    def __init__(self, path: Path, encoding: str, chosen: Mapping[str, str]) -> None:
        self.path, self.encoding, self.zipped = path, encoding, path.suffix.lower() == ".gz"
        with self._opened() as file:
            lines = [line for _ in range(2 * HEADER_WITHIN) if (line := file.readline(_MAX_LINE))]
        options = []
        for number, delimiter in itertools.product(range(min(len(lines), HEADER_WITHIN)), ",;\t|"):
            reader = _records(lines[number : number + 20], delimiter)
            names = [" ".join(name.split()) for name in next(reader)]
            rank = len(candidates(names, chosen)), -number, len(names)
            options.append((rank, number, number + reader.line_num, delimiter, names))
        if not options:
            raise FormulasmithError(
                "it is empty. It needs the columns experiment, variant, impressions and clicks."
            )
        _, self.titles, self.skipped, self.delimiter, self.names = max(options)
        # Every row may end in a delimiter that the header lacks, or the other way round.
        widths = [len(row) for row in _records(lines[self.skipped :], self.delimiter) if len(row) > 1]
        self.width = statistics.mode(widths or [max(len(self.names), 1)])
        self.has_rows = len(lines) > self.skipped

    def sheet(self) -> Sheet:
        return Sheet(self.names, self._batches() if self.has_rows else iter([]), self._place, self.titles)

    def _opened(self) -> TextIO:
        opener: Any = gzip.open if self.zipped else open
        return opener(self.path, "rt", encoding=self.encoding, newline="")  # type: ignore[no-any-return]

    def _place(self, row: int) -> str:
        with self._opened() as file:
            reader = csv.reader(itertools.islice(file, self.skipped, None), delimiter=self.delimiter)
            deque(itertools.islice(reader, row), 0)
            return f"line {self.skipped + reader.line_num + 1}"

    def _batches(self) -> Iterator[Batch]:
        """Yield the rows in batches. Arrow skips rows with an unexpected number of cells, so they are put back."""
        ragged, done, size = deque[tuple[int, str]](), 0, 0

        def set_aside(row: Any) -> str:
            ragged.append((row.number - self.skipped - 1, row.text))
            return "skip"

        names = list(map(str, range(self.width)))
        reader = pyarrow.csv.open_csv(
            pa.input_stream(self.path, compression="gzip" if self.zipped else None),
            pyarrow.csv.ReadOptions(
                use_threads=False,
                block_size=_BLOCK_BYTES,
                skip_rows=self.skipped,
                column_names=names,
                encoding=self.encoding.removesuffix("-sig"),
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self.delimiter,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
        for columns in itertools.chain((batch.columns for batch in reader), [_transposed([], self.width)]):
            count, strays = len(columns[0]), dict[int, list[str]]()
            while ragged and ragged[0][0] <= done + count + len(strays):
                row, text = ragged.popleft()
                strays[row - done] = next(_records([text], self.delimiter), [])
            width = max([self.width, len(self.names), *map(len, strays.values())])
            columns = [*columns, *[pa.repeat("", count)] * (width - self.width)]
            if strays:
                places = [*(row for row in range(count + len(strays)) if row not in strays), *strays]
                order, more = pc.sort_indices(pa.array(places)), _transposed([*strays.values()], width)
                columns = [pa.concat_arrays(pair).take(order) for pair in zip(columns, more, strict=True)]
            if (size := size + sum(column.buffers()[2].size for column in columns)) > MAX_BYTES:
                raise FormulasmithError(_TOO_LARGE)
            self._check(columns, done)
            done += len(columns[0])
            yield columns[: len(self.names)]

    def _check(self, columns: Batch, first_row: int) -> None:
        for column in columns:
            text = column.buffers()[2].to_pybytes()
            if b"\n" in text or b"\r" in text:
                for row in pc.indices_nonzero(pc.match_substring_regex(column, "[\r\n]")).to_pylist():
                    if self._holds_rows(column[row].as_py()):
                        cause = (
                            "a quote opens a cell that runs on into the rows below. Close it, or remove it."
                        )
                        raise BadRow(first_row + row, cause)
        for place in reversed(range(len(self.names), len(columns))):
            for row in pc.indices_nonzero(pc.binary_length(pc.utf8_trim_whitespace(columns[place])))[:1]:
                if not columns[0][row.as_py()].as_py().startswith("# "):
                    raise BadRow(
                        first_row + row.as_py(),
                        f"it has {place + 1} cells and the header has {len(self.names)}. "
                        f"Put quotes around a cell that holds {self.delimiter!r}.",
                    )

    def _holds_rows(self, cell: str) -> bool:
        """Whether a cell with line breaks seems to have swallowed whole rows, as after an unclosed quote."""
        pieces = re.split(f"[{self.delimiter}\r\n]", cell)
        has_number = any(re.fullmatch(r"[-\d.,]+|true|false|yes|no", piece.strip(), re.I) for piece in pieces)
        return has_number and cell.count(self.delimiter) >= len(self.names) - 1


def _records(lines: Iterable[str], delimiter: str) -> Any:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
