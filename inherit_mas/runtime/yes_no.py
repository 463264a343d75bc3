"""Asking a model a yes-or-no question, and reading its answer from the log-probabilities of one token."""

import math
from collections.abc import Sequence

from inherit_mas.models.types import Message, ModelFailure, Request
from inherit_mas.runtime.gateway import Gateway
from inherit_mas.runtime.ledger import CallSite


async def probability_of_yes(gateway: Gateway, site: CallSite, messages: Sequence[Message]) -> float | None:
    """The probability that the reply of the site's model starts with "yes", given that it starts with "yes" or "no".

    Returns None if the model gives no log-probabilities, or if neither word is among its likeliest first tokens.
    """
    try:
        reply = await gateway.model(site, Request(messages, logprobs=True))
    except ModelFailure:
        return None
    likeliest = reply.get("top_logprobs", ())
    yes, no = (
        sum(math.exp(option["logprob"]) for option in likeliest if option["token"].strip().lower() == word)
        for word in ("yes", "no")
    )
    return yes / (yes + no) if yes + no else None
