"""What runs on a worker. Faults are returned and not raised, because Dask logs the arguments of a failed call."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from inherit_mas.core.errors import InheritError, ProviderError, explain
from inherit_mas.models import client
from inherit_mas.models.endpoints import endpoint_of, redact
from inherit_mas.models.model import Model
from inherit_mas.models.types import ModelFailure, Reply, Resolved, Transient, Unsupported


@dataclass(frozen=True)
class Fault:
    """An exception as plain data. Pickle would call its constructor with the wrong arguments."""

    kind: type[Exception]
    message: str
    attributes: dict[str, Any]

    def rebuilt(self) -> Exception:
        error = self.kind.__new__(self.kind, self.message)
        vars(error).update(self.attributes)
        return error


async def prepare(models: Sequence[Model]) -> str | None:
    """Get ready for a first call, or say why this worker must make none."""
    for model in models:
        # A reply is stored under the driver's endpoint, so it must come from there.
        if (here := endpoint_of(model.name, model.options.get("api_base"))) != model.endpoint:
            ours, theirs = (endpoint or "the provider's default" for endpoint in (model.endpoint, here))
            return (
                f"its variables send {model.name} to {theirs}, and this run's to {ours}: "
                "give --api-base, or set the same variables on both"
            )
        await asyncio.to_thread(client.warm_up, model)
    return None


async def send(model: Model, request: Resolved, timeout: float) -> Reply | Fault:
    try:
        # Worked out again here, because the arguments depend on which keys this process has.
        return await client.send(model, request, client.call_arguments(model, request, timeout))
    except (InheritError, ModelFailure, Transient, Unsupported) as error:
        return Fault(type(error), str(error), vars(error))
    except Exception as error:
        said = redact(f"{type(error).__name__}: {explain(error)}", model.options)
        return Fault(ProviderError, f"a Dask worker could not call {model.name}: {said}", {})
