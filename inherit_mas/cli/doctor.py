"""`doctor`."""

from typing import Any

from inherit_mas.cli import flags
from inherit_mas.cli.options import Json
from inherit_mas.cli.terminal import dollars, print_json, say
from inherit_mas.core.errors import InheritError

_RETRIES = 1
"""Someone is waiting for the answer."""


@flags.with_settings("model", "api_base", "temperature", "option", "price", "timeout")
def doctor(json: Json = False, **given: Any) -> None:
    """Check in a few small calls that a model works: its key, tools, structured output, token counts and price."""
    import asyncio
    from dataclasses import asdict

    from inherit_mas.app.doctor import examine
    from inherit_mas.core.settings import Settings

    found = asyncio.run(examine(Settings.of(**given, retries=_RETRIES)))
    if json:
        print_json(asdict(found))
    else:
        for check in found.checks:
            say(f"{check.name:<18} {check.status:<8} {check.detail}")
        if found.unsupported:
            say(f"\nRefused, and done without: {', '.join(found.unsupported)}")
        say(f"\nSpent {found.spent_tokens:,} tokens in {found.calls} calls; cost {dollars(found.spent_usd)}.")
    if not found.ok:
        failed = ", ".join(check.name for check in found.checks if check.status == "failed")
        raise InheritError(f"a run with {found.model} could not work; these failed: {failed}")
