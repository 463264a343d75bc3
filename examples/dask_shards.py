"""Run the tickets as three shards on a Dask cluster, and join them into one run.

python examples/dask_shards.py
"""

import subprocess
import sys
from pathlib import Path

from distributed import Client, LocalCluster

from inherit_mas import evolve_many

ROWS = Path(__file__).with_name("tickets.csv").absolute()
SHARDS = 3


def run_shard(number: int, folder: Path) -> Path:
    """If its worker dies, Dask calls this again, and the shard goes on from its store."""
    store = folder / f"shard-{number}.duckdb"
    evolve_many(
        ROWS, input=["Subject", "Body"], answer="Queue", candidates=1, shard=f"{number}/{SHARDS}", store=store,
        progress=False,
    )  # fmt: skip
    return store


if __name__ == "__main__":
    # On a real cluster, give `Client` the scheduler's address, and a folder that all machines share.
    on_loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, **on_loopback) as cluster, Client(cluster) as client:
        stores = client.gather(client.map(run_shard, range(1, SHARDS + 1), folder=Path.cwd()))
    subprocess.run([sys.executable, "-m", "inherit_mas", "merge", *stores, "--store", "joined.duckdb"], check=True)
