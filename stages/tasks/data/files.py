"""The rows of one data file, read only as far as they are asked for.

The readers of `datasets` are not used: they infer types, which turns 007 into 7 and NA into a missing value.
"""

import gzip
import io
import zlib
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import IO, Any

from rshd.schemas.errors import Refused
from rshd.stages.tasks.data import delimited, json_rows
from rshd.stages.tasks.data.table import MAX_CHARACTERS, Row, Table

JSON = (".jsonl", ".ndjson", ".json")
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
SUFFIXES = (*JSON, ".csv", ".tsv", ".txt", ".parquet", ".arrow", *WORKBOOKS)

_SNIFFED_BYTES = 4 * 2**20
_READ = ("utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252")
# Never chosen, since the library often mistakes one for another. A text that reads better as one of them is refused.
_RIVALS = ("cp1250", "cp1251", "cp1253", "cp1254", "cp1255", "cp1256", "cp932", "cp949", "gb18030", "mac_roman")
_WESTERN = "English French German Spanish Portuguese Italian Dutch Swedish Danish Norwegian Finnish Unknown".split()  # noqa: SIM905


def suffix_of(name: str) -> str:
    return Path(name.lower().removesuffix(".gz")).suffix


def read_file(table: Table, name: str, path: Path) -> Iterator[Row]:
    suffix = suffix_of(name)
    try:
        path.stat()
        if suffix not in SUFFIXES:
            raise Refused(f"{name}: this kind of file is not read; save it as one of {', '.join(SUFFIXES)}")
        if suffix in (".parquet", ".arrow"):
            yield from _columnar(table, name, path)
        elif suffix in WORKBOOKS:
            yield from delimited.read_workbook(table, name, path)
        else:
            with gzip.open(path) if name.lower().endswith(".gz") else path.open("rb") as file:
                read = json_rows.read if suffix in JSON else delimited.read_text
                yield from read(table, name, _lines(table, name, file))
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise Refused(f"{name}: not a whole gzip file ({error}); copy or compress it again") from error
    except UnicodeError as error:
        raise Refused(f"{name}: the text cannot be decoded ({error}); set encoding, or save it as UTF-8") from error
    except OSError as error:
        raise Refused(f"{name}: the file cannot be read ({error.strerror}); check the path") from error


def _encoding(head: bytes) -> str:
    from charset_normalizer import from_bytes

    # However odd it looks, such as a page of formulas, text that is valid UTF-8 is meant as that.
    matches = list(from_bytes(head, cp_isolation=[*_READ, *_RIVALS], threshold=1e9, preemptive_behaviour=False))
    fits = {match.encoding: (match.chaos, -match.coherence) for match in matches}
    best = [encoding for encoding, fit in fits.items() if fit == min(fits.values())]
    for encoding, match in product(_READ, matches):
        sure = match.encoding in best and (len(best) == 1 or match.language in _WESTERN)
        if encoding in match.could_be_from_charset and (encoding == "utf_8" or match.bom or sure):
            return encoding
    raise UnicodeError("its encoding is unclear")


def _lines(table: Table, name: str, file: Any) -> Iterator[str]:
    head = file.read(_SNIFFED_BYTES)
    if len(head) == _SNIFFED_BYTES:
        # After a whole character, also in UTF-16.
        head = head[: (max(map(head.rfind, b" ,\n")) + 1) & ~1]
    file.seek(0)
    encoding = table.source.encoding or _encoding(head)
    table.words += [f"encoded as {encoding}"] * (encoding != "utf_8")
    text = io.TextIOWrapper(file, encoding=encoding)
    for number, line in enumerate(iter(lambda: text.readline(MAX_CHARACTERS), ""), 1):
        if "\0" in line:
            raise Refused(f"{name}, line {number}: the text holds a NUL byte; set encoding, or save it as UTF-8")
        yield line.removeprefix("\ufeff")


def _columnar(table: Table, name: str, path: Path) -> Iterator[Row]:
    import pyarrow.parquet

    def batches(file: IO[bytes]) -> Iterator[Any]:
        if form == "Arrow":
            yield from pyarrow.ipc.open_stream(file)
            return
        parquet = pyarrow.parquet.ParquetFile(file, buffer_size=2**20, pre_buffer=False)
        if len(set(names := parquet.schema_arrow.names)) < len(names):
            raise Refused(f"{name}: two columns have the same name; rename one")
        for group in range(parquet.num_row_groups):
            yield from parquet.iter_batches(256, [group], [n for n in names if n not in table.unused], False)

    form, number = suffix_of(name)[1:].title(), 0
    table.words.append(form)
    with path.open("rb") as file:
        try:
            for batch in batches(file):
                batch = batch.select([column for column in batch.schema.names if column not in table.unused])
                for index, field in enumerate(batch.schema):
                    if field.type == pyarrow.float32():
                        # By way of its shortest text, so that 0.1 does not become 0.10000000149.
                        batch = batch.set_column(index, field.name, batch[index].cast("string").cast("float64"))
                for cells in batch.to_pylist():
                    yield Row(f"row {(number := number + 1)}", cells)
        except (pyarrow.ArrowException, OSError, UnicodeDecodeError) as error:
            raise Refused(f"{name}: not a readable {form} file ({error}); copy or export it again") from error
