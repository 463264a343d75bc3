"""How the time and memory of reading tasks grow with the number of rows, in each format.

Run as `python -m experiments.reading_rows`, with the `dev` extra. It exits with 1 if a row costs more in a larger file.
"""

import csv
import json
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import duckdb

from inherit_mas.app.tasks.reader import read_tasks
from inherit_mas.data.columns import ColumnChoice

SIZES = (10_000, 100_000)
SUFFIXES = (".csv", ".jsonl", ".json", ".parquet", ".xlsx")
MAX_GROWTH = 1.5
"""Of the CPU time and the memory that a row takes, from the first size to the last."""


def write_files(folder: Path, size: int) -> None:
    """Tickets of about 250 characters, without ids."""
    import xlsxwriter

    names = ["number", "subject", "body", "queue"]
    rows = [
        [n, f"Ticket {n}", f"Order {n} has not come, and I was charged. " * 5, f"queue {n % 7}"] for n in range(size)
    ]
    records = [dict(zip(names, row, strict=True)) for row in rows]
    with (folder / "rows.csv").open("w", newline="") as file:
        csv.writer(file).writerows([names, *rows])
    (folder / "rows.jsonl").write_text("\n".join(map(json.dumps, records)))
    (folder / "rows.json").write_text(json.dumps({"examples": records}))
    duckdb.read_csv(str(folder / "rows.csv")).write_parquet(str(folder / "rows.parquet"))
    with xlsxwriter.Workbook(folder / "rows.xlsx", {"constant_memory": True}) as book:
        sheet = book.add_worksheet()
        sheet.set_column(0, 0, None, book.add_format({"num_format": "000000"}))
        for number, row in enumerate([names, *rows]):
            sheet.write_row(number, 0, row)


def cost_of(path: Path, warm_up: Path) -> tuple[float, float]:
    """Seconds of CPU and megabytes of peak memory, beyond what the libraries take to load."""

    def used() -> tuple[float, float]:
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        return time.process_time(), peak / 1e6

    read_tasks(warm_up, choice := ColumnChoice(["subject", "body"], "queue"))
    before = used()
    read_tasks(path, choice)
    after = used()
    return after[0] - before[0], after[1] - before[1]


def main() -> None:
    growth = []
    # Each step has a process of its own, so that the peak is the reader's alone.
    with tempfile.TemporaryDirectory() as root, ProcessPoolExecutor(1, max_tasks_per_child=1) as processes:
        for size in (1, *SIZES):
            (folder := Path(root, str(size))).mkdir()
            processes.submit(write_files, folder, size).result()
        for suffix in SUFFIXES:
            tiny, *paths = (Path(root, str(size), f"rows{suffix}") for size in (1, *SIZES))
            costs = [processes.submit(cost_of, path, tiny).result() for path in paths]
            print(
                f"{suffix:9}",
                *(f"{n:,} rows: {s:5.2f} s {mb:4.0f} MB  " for n, (s, mb) in zip(SIZES, costs, strict=True)),
            )
            growth += [last / first * SIZES[0] / SIZES[-1] for first, last in zip(costs[0], costs[-1], strict=True)]
    if max(growth) > MAX_GROWTH:
        sys.exit(f"a row of the largest file costs {max(growth):.2f} times as much")


if __name__ == "__main__":
    main()
