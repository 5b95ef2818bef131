"""Hub data sets and data set folders, through `datasets`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from rshd.schemas.data import DataSource
from rshd.schemas.errors import Refused
from rshd.stages.tasks.data.files import SUFFIXES, checked, read_file, suffix_of
from rshd.stages.tasks.data.table import MAX_ROWS, Row, Table


def read_set(source: DataSource, wanted: Sequence[str]) -> Table:
    import datasets

    datasets.disable_progress_bars()
    try:
        return checked(_read(source, wanted))
    except Refused:
        raise
    except Exception as error:
        # `datasets` passes on the errors of every layer below it, from HTTP to Arrow.
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        what = "a readable data set folder" if Path(source.path).is_dir() else "a file, nor a hub data set in reach"
        raise Refused(f"{source.path}: not {what} ({cause}); check the name, subset and revision") from error


def _split(source: DataSource, present: Sequence[str]) -> str:
    """Never `train` by default when there are others: the same source may be meant for evaluation."""
    if source.split is None and len(present) == 1:
        return str(present[0])
    if source.split is None or source.split not in present:
        found = f"there is no split {source.split!r}" if source.split else "there are several splits"
        raise Refused(f"{source.path}: {found}; set split to one of {', '.join(map(str, present))}")
    return source.split


def _read(source: DataSource, wanted: Sequence[str]) -> Table:
    import datasets

    folder = Path(source.path)
    if (folder / "state.json").is_file() or (folder / "dataset_dict.json").is_file():
        saved = datasets.load_from_disk(source.path)
        if isinstance(saved, datasets.DatasetDict):
            split = _split(source, list(saved))
            return _from_arrow(source, saved[split], f"saved data set, split {split}")
        return _from_arrow(source, saved, "saved data set")
    builder = datasets.load_dataset_builder(source.path, source.subset, revision=source.revision)
    split = _split(source, list(builder.config.data_files))
    origins = [str(origin) for origin in builder.config.data_files[split]]
    if not all(suffix_of(origin) in SUFFIXES for origin in origins):
        builder.download_and_prepare()
        return _from_arrow(source, builder.as_dataset(split=split), f"data set, split {split}")
    # `datasets` finds and fetches the files, but would retype the answers in CSV and JSON.
    rows: list[Row] = []
    for origin in origins:
        if len(rows) >= (source.limit or MAX_ROWS + 1):
            break
        name = origin.rpartition("/")[2]
        local = Path(datasets.DownloadManager().download(origin))
        part = read_file(local, wanted, source.limit, f"{source.path}/{name}")
        rows += [Row(f"{name}, {row.place}", row.cells) for row in part.rows]
    form = f"data set, split {split}, {part.format}"
    return replace(part, name=source.path, format=form, rows=rows[: source.limit], sha256=None)


def _from_arrow(source: DataSource, dataset: Any, form: str) -> Table:
    count = min(source.limit or len(dataset), len(dataset))
    if count > MAX_ROWS:
        raise Refused(f"{source.path}: there are more than the limit of {MAX_ROWS:,} rows; set limit")
    records = dataset.with_format("arrow")[:count].to_pylist()
    return Table(source.path, form, [Row(f"row {n}", cells) for n, cells in enumerate(records, 1)])
