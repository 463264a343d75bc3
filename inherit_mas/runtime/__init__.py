"""Running workflows: the gateway that every call goes through, the worker loop and the executor."""
