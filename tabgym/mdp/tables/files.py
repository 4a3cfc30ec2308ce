"""A `Table` from a CSV, Excel or Parquet file. pandas reads each of them in one call."""

import contextlib
import csv
import gzip
import io
import re
import warnings
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import IO, Any, NamedTuple

import pandas as pd

from tabgym.errors import ModelError
from tabgym.mdp.tables import cells
from tabgym.mdp.tables.header import LABELS, MissingColumns, Positions, Schema, find_columns
from tabgym.mdp.tables.table import Table
from tabgym.support import checks
from tabgym.support.files import PathLike
from tabgym.support.parsing import LineError, located

EXCEL, PARQUET = (".xlsx", ".xlsm"), (".parquet", ".pq")
SEPARATORS = (",", ";", "\t", "|", " ")
MAX_BYTES = 2**31
MAX_TITLE_LINES = 100
MAX_HEADER_LENGTH = 100_000
HEAD_LINES = 300
"""The lines that show where the header is, and which columns must be read as text."""
TOO_MANY_CELLS = "it has more cells than the header: quote any cell that holds the separator"

_INTEGER = re.compile(r"0|-?[1-9]\d{0,14}", re.ASCII)
_EXACT_FLOATS = {"float_precision": "round_trip"} if pd.__version__ < "3.1" else {}


class Header(NamedTuple):
    """The line that names the columns, its cells, and the positions of the roles."""

    line: int
    names: Sequence[Any]
    positions: Positions
    separator: str


def read_file(path: PathLike, schema: Schema) -> Table:
    """The table in a file, without its title, empty rows, comments and repeated headers."""
    suffix = Path(path).suffix.lower()
    read = _read_parquet if suffix in PARQUET else _read_excel if suffix in EXCEL else _read_csv
    with located(path):
        try:
            frame, header = read(Path(path).absolute(), schema)
        except (OSError, EOFError, zlib.error) as cause:
            raise ModelError(f"cannot read the file: {getattr(cause, 'strerror', None) or cause}") from None
        rows = _data_rows(frame, header)

    def locate(row: int | None) -> str:
        if row is None:
            return str(path)
        return f"{path}, " + (
            f"line {_line(frame, header, rows.index[row])}" if header.line else f"row {row}"
        )

    columns = {role: [rows[i] for i in positions] for role, positions in header.positions.items()}
    has_others = sum(map(len, columns.values())) < sum(bool(str(name).strip()) for name in header.names)
    origin = "file" if header.line else "frame"
    return Table(columns, origin, has_others, locate, None if header.separator == ";" else ".")


def _read_csv(path: Path, schema: Schema) -> tuple[Any, Header]:
    try:
        with io.TextIOWrapper(_open(path), encoding="utf-8-sig") as file:
            head = list(islice(iter(lambda: file.readline(MAX_HEADER_LENGTH), ""), HEAD_LINES))
        _check_bytes(path)
        lines = enumerate(head[:MAX_TITLE_LINES], 1)
        header = _find_header(((n, _split(text, s), s) for n, text in lines for s in SEPARATORS), schema)
        sample = [_split(line, header.separator) for line in head[header.line :]]
        # One more column than any row should have shows up the rows that have too many cells.
        width = max(map(len, [header.names, *sample])) + 1
        with io.TextIOWrapper(_open(path), encoding="utf-8-sig") as file, warnings.catch_warnings():
            warnings.simplefilter("ignore", pd.errors.DtypeWarning)  # a Table takes mixed columns
            list(islice(file, header.line - 1))  # pandas would look for closing quotes in a title
            frame = pd.read_csv(
                path if header.line == 1 else file,  # given a path, pandas uses several cores
                sep=r"\s+" if header.separator == " " else header.separator,
                skiprows=1,
                names=range(width),
                dtype=dict.fromkeys(_text_columns(header, sample), object),
                keep_default_na=False,
                na_values=[""],
                skip_blank_lines=False,
                skipinitialspace=any(header.separator + " " in line for line in head),  # it is slow
                **_EXACT_FLOATS,
            )
    except UnicodeDecodeError:
        _check_bytes(path, decode=True)
        raise
    except pd.errors.ParserError as cause:
        if row := re.search(r"fields in line (\d+)", str(cause)):
            raise LineError(header.line + int(row[1]) - 1, TOO_MANY_CELLS) from None
        if row := re.search(r"string starting at row (\d+)", str(cause)):
            raise LineError(header.line + int(row[1]), "a quote is opened and never closed") from None
        raise ModelError(str(cause)) from None
    return frame, header


def _read_excel(path: Path, schema: Schema) -> tuple[Any, Header]:
    """The first sheet that has the header."""
    with _needs("openpyxl", "an Excel workbook"):
        with zipfile.ZipFile(path) as members:
            checks.memory("reading the workbook", 4 * sum(member.file_size for member in members.infolist()))
        options = {"header": None, "dtype": object, "keep_default_na": False, "na_values": [""]}
        sheets = pd.read_excel(path, sheet_name=None, engine="openpyxl", **options)
    errors = []
    for sheet in sheets.values():
        top = sheet[:MAX_TITLE_LINES].astype(object).where(sheet.notna(), "").to_numpy().tolist()
        try:
            header = _find_header(((line, names, ",") for line, names in enumerate(top, 1)), schema)
        except ModelError as error:
            errors.append(error)
        else:
            return sheet[header.line :].reset_index(drop=True).infer_objects(), header
    raise max(errors, key=lambda error: isinstance(error, LineError))


def _read_parquet(path: Path, schema: Schema) -> tuple[Any, Header]:
    path.stat()
    with _needs("pyarrow", "a Parquet file"):
        frame = pd.read_parquet(path)
    frame = frame.reset_index(drop=not any(frame.index.names), allow_duplicates=True)
    header = Header(0, list(frame.columns), find_columns(list(frame.columns), schema), ",")
    return frame.set_axis(range(frame.shape[1]), axis=1), header


@contextlib.contextmanager
def _needs(package: str, kind: str) -> Iterator[None]:
    try:
        yield
    except ImportError:
        raise ModelError(f"reading {kind} needs {package}: pip install {package}") from None
    except (ModelError, OSError):
        raise
    except Exception as cause:  # each reader has many ways to fail on a damaged file
        raise ModelError(f"cannot read it as {kind}: {cause}") from None


def _open(path: Path) -> IO[bytes]:
    return gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb")  # type: ignore[return-value]


def _check_bytes(path: Path, decode: bool = False) -> None:
    """Refuse a file that is too large or holds a NUL, at which pandas would end the cell."""
    size, faulty = 0, decode
    with _open(path) as file:
        while not faulty and (chunk := file.read(2**18)):
            size += len(chunk)
            faulty = b"\0" in chunk
            if max(size, path.stat().st_size) > MAX_BYTES:
                raise ModelError(f"the file has more than the limit of {MAX_BYTES:,} bytes")
    checks.memory("reading the table", 12 * size)
    if faulty:
        with io.TextIOWrapper(_open(path), encoding="utf-8", errors="replace") as text:
            line = next(n for n, content in enumerate(text, 1) if re.search("[\0\ufffd]", content))
        raise LineError(line, "this is not UTF-8 text, or it holds a NUL character: save the file as UTF-8")


def _split(line: str, separator: str) -> list[str]:
    line = line.replace("\t", " ").strip() if separator == " " else line.rstrip("\n")
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])


def _find_header(candidates: Iterable[tuple[int, Sequence[Any], str]], schema: Schema) -> Header:
    """The first of the (line, cells, separator) that names all the required columns."""
    nearest, fewest, empty = None, len(schema.required), True
    for line, names, separator in candidates:
        empty = empty and not any(str(name).strip() for name in names)
        try:
            return Header(line, names, find_columns(names, schema), separator)
        except MissingColumns as error:
            if len(error.roles) < fewest:
                nearest, fewest = LineError(line, f"{error}: {_needed(schema)}"), len(error.roles)
        except ModelError as error:
            if separator != " " or not re.search("[,;|]", "".join(names)):
                raise LineError(line, str(error)) from None
    raise nearest or ModelError(
        "the file is empty" if empty else f"no header has the usual names: {_needed(schema)}"
    )


def _needed(schema: Schema) -> str:
    return f"the header must name the columns {', '.join(schema.required)}{schema.advice}"


def _text_columns(header: Header, sample: Sequence[Sequence[str]]) -> Iterator[int]:
    """The columns whose spelling matters: labels such as 007 or 1.10, and numbers such as 1.200."""
    for role, positions in header.positions.items():
        for position in positions:
            column = {row[position] for row in sample if position < len(row)} - {""}
            whole = all(map(_INTEGER.fullmatch, column))
            if role in ("probability", "reward", "cost"):
                if not (whole and header.separator == ",") and "." not in map(cells.decimal_mark, column):
                    yield position
            elif role in (*LABELS, "episode") and not whole:
                yield position


def _data_rows(frame: Any, header: Header) -> Any:
    """The rows that hold data. Each keeps its position in the file as its index."""
    width = max(i for i, name in enumerate(header.names, 1) if str(name).strip())
    (state, *_), (action, *_) = header.positions["state"], header.positions["action"]
    # Only a row without an action, or with the header's, can be one to skip.
    suspects = frame[action].isna()
    if frame[action].dtype.kind == "O" and header.line:
        titles = ("", str(header.names[action]).strip())
        suspects |= frame[action].isin([c for c in frame[action].unique() if str(c).strip() in titles])
    if action == 0 and frame[0].dtype.kind == "O" and header.line:
        suspects |= frame[1].isna()
    if header.line and suspects.any():
        rows = frame[suspects]
        texts = rows.astype(object).where(rows.notna(), "").astype(str).apply(lambda cell: cell.str.strip())
        alone = (texts.iloc[:, 1:] == "").all(axis=1) & ((texts[0] == "") | texts[0].str.startswith("#"))
        repeated = (texts[state] == str(header.names[state]).strip()) & (texts[action] != "")
        frame_rows = frame.drop(rows.index[alone | repeated]).infer_objects()
    else:
        frame_rows = frame
    if frame_rows.empty:
        raise LineError(max(header.line, 1), "there are no rows below the header")
    for position in range(width, frame.shape[1]):
        for row, cell in frame_rows[position].dropna().items():
            if str(cell).strip():
                raise LineError(_line(frame, header, row), TOO_MANY_CELLS)
    return frame_rows


def _line(frame: Any, header: Header, row: int) -> int:
    """The line on which a row starts. A quoted cell above it may span several."""
    above = (frame[position][:row] for position in frame if frame[position].dtype.kind == "O")
    breaks = sum(cell.count("\n") for column in above for cell in column if isinstance(cell, str))
    return int(header.line + 1 + row + breaks)
