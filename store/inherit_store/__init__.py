"""The DuckDB file that holds runs, candidates and every call. Its public face is the SQL views."""

from inherit_store.errors import QueryError, StoreError, StoreFull
from inherit_store.queries import Table
from inherit_store.store import Store

__all__ = ["QueryError", "Store", "StoreError", "StoreFull", "Table"]
