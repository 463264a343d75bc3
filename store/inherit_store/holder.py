"""DuckDB admits one process to a file. That one, the holder, serves the others over a local socket."""

import secrets
import threading
from contextlib import ExitStack, suppress
from multiprocessing import AuthenticationError
from multiprocessing.connection import Client, Connection, Listener, answer_challenge, deliver_challenge
from pathlib import Path
from typing import Any

import orjson
from filelock import BaseFileLock

from inherit_store import errors
from inherit_store.database import Closed, Database
from inherit_store.locks import Locks

_OPERATIONS = {name: getattr(Database, name) for name in ("put", "get", "query", "collect", "copy")}
_ADDRESS = "holder.json"


def perform(database: Database, operation: str, arguments: list[Any]) -> Any:
    return _OPERATIONS[operation](database, *arguments)


class Holder:
    def __init__(self, path: Path, locks: Locks, lock: BaseFileLock) -> None:
        self._lock = lock
        self._address = locks.folder / _ADDRESS
        self._key = secrets.token_hex(32)
        self._leaving = False
        with ExitStack() as undo:
            undo.callback(lock.release)
            self.database = Database(path, locks)
            undo.callback(self.database.close)
            # The socket lies in a private temporary folder, and its key in the private lock folder.
            try:
                self._listener = Listener(backlog=64)
                self._socket = self._listener.address
                self._address.write_bytes(orjson.dumps([self._socket, self._key]))
            except OSError as error:
                raise errors.StoreError(f"cannot share the store {path}: {error}") from error
            undo.pop_all()
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self) -> None:
        self._leaving = True
        self._address.unlink(missing_ok=True)
        self.database.close()
        self._lock.release()
        with suppress(OSError):
            Client(self._socket).close()  # wakes `accept`

    def _accept(self) -> None:
        with self._listener:
            while not self._leaving:
                with suppress(OSError):
                    threading.Thread(target=self._serve, args=[self._listener.accept()], daemon=True).start()

    def _serve(self, connection: "Connection[Any, Any]") -> None:
        # Bytes only: `recv` would unpickle. Hanging up sends the guest to the next holder.
        with connection, suppress(OSError, EOFError, AuthenticationError, Closed):
            # Here and not in `accept`, where one suspended guest would keep all the others out.
            deliver_challenge(connection, self._key.encode())
            answer_challenge(connection, self._key.encode())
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
