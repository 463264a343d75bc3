class StoreError(Exception):
    """The store cannot be used as asked."""

    exit_status = 2


class QueryError(StoreError):
    """A query is wrong, was refused, or ran past a limit."""


class StoreFull(StoreError):
    """A write to the store failed, as on a full disk. Everything that was committed before it is safe."""

    exit_status = 3
