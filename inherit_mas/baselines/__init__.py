"""Rival methods. A file with `async def solve(arena) -> Candidate` is a method of the same name."""
