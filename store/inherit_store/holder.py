"""DuckDB admits one process to a file. That one, the holder, serves the others over a local socket."""

import secrets
import threading
from contextlib import suppress
from multiprocessing import AuthenticationError
from multiprocessing.connection import Client, Connection, Listener
from pathlib import Path
from typing import Any

import orjson
from filelock import BaseFileLock

from inherit_store import errors
from inherit_store.database import Closed, Database
from inherit_store.locks import Locks

_OPERATIONS = {"put": Database.put, "get": Database.get, "query": Database.query}
_ADDRESS = "holder.json"


def perform(database: Database, operation: str, arguments: list[Any]) -> Any:
    function: Any = _OPERATIONS[operation]
    return function(database, *arguments)


class Holder:
    def __init__(self, path: Path, locks: Locks, lock: BaseFileLock) -> None:
        self._lock = lock
        self._address = locks.folder / _ADDRESS
        self._key = secrets.token_hex(32)
        self._leaving = False
        try:
            self.database = Database(path, locks)
            # The socket lies in a private temporary folder, and its key in the private lock folder.
            self._listener = Listener(authkey=self._key.encode(), backlog=64)
            self._address.write_bytes(orjson.dumps([self._listener.address, self._key]))
        except BaseException:
            lock.release()
            raise
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self) -> None:
        self._leaving = True
        self._address.unlink(missing_ok=True)
        self.database.close()
        self._lock.release()
        with suppress(OSError):
            Client(self._listener.address).close()  # wakes `accept`

    def _accept(self) -> None:
        with self._listener:
            while not self._leaving:
                with suppress(OSError, EOFError, AuthenticationError):
                    threading.Thread(target=self._serve, args=[self._listener.accept()], daemon=True).start()

    def _serve(self, connection: "Connection[Any, Any]") -> None:
        # Bytes only: `recv` would unpickle. Hanging up sends the guest to the next holder.
        with connection, suppress(OSError, EOFError, Closed):
            while True:
                request = orjson.loads(connection.recv_bytes())
                try:
                    reply = [None, perform(self.database, *request)]
                except Closed:
                    raise
                except Exception as error:
                    reply = [type(error).__name__, str(error)]
                connection.send_bytes(orjson.dumps(reply))


def ask_holder(locks: Locks, idle: "list[Connection[Any, Any]]", operation: str, arguments: list[Any]) -> Any:
    """One request, on an idle connection or a new one. Raises Closed if no holder answers."""
    try:
        try:
            connection = idle.pop()
        except IndexError:
            address, key = orjson.loads((locks.folder / _ADDRESS).read_bytes())
            connection = Client(address, authkey=key.encode())
        connection.send_bytes(orjson.dumps([operation, arguments]))
        error, result = orjson.loads(connection.recv_bytes())
    except (OSError, EOFError, AuthenticationError, orjson.JSONDecodeError) as lost:
        raise Closed from lost
    idle.append(connection)
    if error:
        raise getattr(errors, error, errors.StoreError)(result)
    return result
