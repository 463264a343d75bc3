"""Rival methods. A file with `async def solve(context) -> Candidate` is a method of the same name."""
