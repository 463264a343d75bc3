"""Cheaper stores, for the tests whose subject is not the store. Opening and closing a file is half of a short run."""

from pathlib import Path

import duckdb

from inherit_store import queries, schema

_connect_to_duckdb, _read_bytes = duckdb.connect, Path.read_bytes
_connect_to_file, _limit, _inspect = schema.connect, schema.limit, queries._inspect
_allowed = set()
_PLACEHOLDER = b"This store is in the memory of a test. If the test needs the file, mark it `store_file`."


def connect_for_few_rows(*database, config=None, **others):
    """`duckdb.connect`, without the threads and the compression, which cost more than they save on a few rows."""
    config = {"threads": 1, "force_compression": "uncompressed"} | (config or {})
    return _connect_to_duckdb(*database, config=config, **others)


def inspect_once(cursor, sql):
    """The guard on a query, which depends on its text alone. Tests send the same few again and again."""
    if sql not in _allowed:
        _inspect(cursor, sql)
        _allowed.add(sql)


def read_bytes(path):
    """`Path.read_bytes`, but a test that searches a store's file, say for a secret, cannot pass on the placeholder."""
    content = _read_bytes(path)
    assert content != _PLACEHOLDER, content.decode()
    return content


class StoresInMemory:
    """Keeps the rows of each new store in memory, under its path. Its locks, its holder and its SQL are the real ones.

    The databases are emptied and used again, since making one takes as long as opening a file.
    """

    def __init__(self):
        self._by_path, self._spare = {}, []

    def connect(self, path, **options):
        if path != schema.MEMORY and not path.exists():
            path.write_bytes(_PLACEHOLDER)
            self._by_path[path] = self._spare.pop() if self._spare else self._new_database()
        if path in self._by_path:
            return self._by_path[path].cursor().execute("USE store")
        return _connect_to_file(path, **options)

    def limit(self, connection, path):
        if path not in self._by_path:
            _limit(connection, path)

    def empty(self):
        while self._by_path:
            _, database = self._by_path.popitem()
            tables = database.execute("SELECT table_name FROM duckdb_tables() WHERE table_name <> 'format'").fetchall()
            database.execute("".join(f"DELETE FROM _private.{table};" for (table,) in tables))
            self._spare.append(database)

    def _new_database(self):
        _limit(database := _connect_to_file(schema.MEMORY), schema.MEMORY)
        return database
