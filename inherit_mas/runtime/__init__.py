"""Running workflows: the door that every call goes through, the worker loop and the executor."""
