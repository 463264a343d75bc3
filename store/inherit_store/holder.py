"""DuckDB admits one process to a file. That one, the holder, serves the others over a local socket."""

import os
import secrets
import socket
import sys
import tempfile
import threading
import time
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
_FOLDER_PREFIX = "inherit-"
_LONGEST_FOLDER = 70  # the whole path of a socket has at most about 100 bytes


def perform(database: Database, operation: str, arguments: list[Any]) -> Any:
    return _OPERATIONS[operation](database, *arguments)


class Holder:
    """The open file, and the threads that serve other processes from it."""

    def __init__(self, path: Path, locks: Locks, lock: BaseFileLock) -> None:
        self._key = secrets.token_hex(32)
        self._leaving = False
        self._guests: dict[Connection[Any, Any], threading.Thread] = {}
        self._guests_lock = threading.Lock()
        address = locks.folder / _ADDRESS
        with ExitStack() as stack:  # undone from the bottom up
            stack.callback(lock.release)
            self.database = Database(path, locks)
            stack.callback(self._hang_up)
            stack.callback(self.database.close)
            with suppress(OSError, ValueError):  # that of a holder that was killed
                _remove_socket(orjson.loads(address.read_bytes())[0])
            # The socket lies in a private temporary folder, and its key in the private lock folder.
            try:
                if name := _new_socket_name():
                    stack.callback(_remove_socket, name)
                self._listener = Listener(name, backlog=64)
                accepting = threading.Thread(target=self._accept, daemon=True)
                accepting.start()
                stack.callback(self._stop_accepting, accepting)
                address.write_bytes(orjson.dumps([self._listener.address, self._key]))
                stack.callback(address.unlink, missing_ok=True)
            except OSError as error:
                raise errors.StoreError(f"cannot share the store {path}: {error}") from error
            self._closing = stack.pop_all()

    def close(self) -> None:
        self._closing.close()

    def _accept(self) -> None:
        while not self._leaving:
            try:
                connection = self._listener.accept()
            except OSError:  # such as too many open files
                time.sleep(0.05)
                continue
            with self._guests_lock:
                self._guests[connection] = thread = threading.Thread(target=self._host, args=[connection], daemon=True)
                thread.start()

    def _stop_accepting(self, accepting: threading.Thread) -> None:
        self._leaving = True
        with suppress(OSError):
            Client(self._listener.address).close()  # wakes `accept`
            accepting.join()
        with suppress(OSError):  # the socket's file may have been cleaned away
            self._listener.close()

    def _hang_up(self) -> None:
        """Disconnect the other processes, so that each turns to the next holder."""
        with self._guests_lock:
            threads = list(self._guests.values())
            for connection in self._guests:
                with suppress(OSError), socket.socket(fileno=os.dup(connection.fileno())) as same:
                    same.shutdown(socket.SHUT_RDWR)
        for thread in threads:
            thread.join(1)

    def _host(self, connection: "Connection[Any, Any]") -> None:
        try:
            self._serve(connection)
        finally:
            with self._guests_lock, connection:
                del self._guests[connection]

    def _serve(self, connection: "Connection[Any, Any]") -> None:
        # Bytes only: `recv` would unpickle.
        with suppress(OSError, EOFError, AuthenticationError, Closed):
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


def _new_socket_name() -> str | None:
    if sys.platform == "win32":
        return None  # a named pipe, which needs no folder
    usual = tempfile.gettempdir()
    folder = usual if usual.isascii() and len(usual) <= _LONGEST_FOLDER else "/tmp"
    return f"{tempfile.mkdtemp(prefix=_FOLDER_PREFIX, dir=folder)}/socket"


def _remove_socket(name: str) -> None:
    if (path := Path(name)).parent.name.startswith(_FOLDER_PREFIX):
        with suppress(OSError):
            path.unlink(missing_ok=True)
            path.parent.rmdir()


def ask_holder(locks: Locks, idle: "list[Connection[Any, Any]]", operation: str, arguments: list[Any]) -> Any:
    """Send one request to the process that holds the file. Raise Closed if none answers."""
    with ExitStack() as undo:
        try:
            try:
                connection = idle.pop()
            except IndexError:
                address, key = orjson.loads((locks.folder / _ADDRESS).read_bytes())
                connection = Client(address, authkey=key.encode())
            undo.enter_context(connection)
            connection.send_bytes(orjson.dumps([operation, arguments]))
            error, result = orjson.loads(connection.recv_bytes())
        except (OSError, EOFError, AuthenticationError, orjson.JSONDecodeError) as lost:
            raise Closed from lost
        undo.pop_all()
    idle.append(connection)
    if error:
        raise getattr(errors, error, errors.StoreError)(result)
    return result
