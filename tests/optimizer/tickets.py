"""Made-up tickets with four labels, and scripted models that are unsure of the hard ones."""

import json
import random
from contextlib import ExitStack, contextmanager

from inherit_mas.testing import Say, ScriptedModel

WORDS = {
    "billing": ["invoice", "refund", "charge", "receipt"],
    "delivery": ["parcel", "courier", "late", "tracking"],
    "faults": ["broken", "crack", "flicker", "noise"],
    "account": ["password", "login", "email", "profile"],
}
LABELS = sorted(WORDS)


def tickets(count, seed=0, hard=0.25):
    """An easy ticket has words of its label. A hard one has only a number that tells its label."""
    rng = random.Random(seed)

    def ticket():
        number = rng.randrange(10**6)
        label = LABELS[number % 4]
        words = ["puzzling", "matter"] if rng.random() < hard else rng.sample(WORDS[label], 2)
        return {"task": f"{' '.join(words)} {number}", "answer": label}

    return [ticket() for _ in range(count)]


def truth(task):
    return LABELS[int(task.split()[-1]) % 4]


def knowing(asked):
    return Say(json.dumps({"answer": truth(asked.task)}), confidence=0.99) if asked.kind == "worker" else None


def guessing(asked):
    return {"answer": random.Random(asked.task).choice(LABELS)} if asked.kind == "worker" else None


def unsure_of_the_hard(asked):
    """Right and sure on an easy ticket. On a hard one it guesses, anew for each sample, and says that it is unsure."""
    if asked.kind != "worker":
        return None
    rng = random.Random(f"{asked.task} {asked.body.get('seed')}")
    if "puzzling" in asked.task:
        return Say(json.dumps({"answer": rng.choice(LABELS)}), confidence=rng.uniform(0.3, 0.7))
    return Say(json.dumps({"answer": truth(asked.task)}), confidence=rng.uniform(0.9, 1))


@contextmanager
def cheap_and_dear(cheap=unsure_of_the_hard, dear=knowing, *, logprobs=True):
    """The two models, and the settings that name and price them."""
    with ExitStack() as stack:
        models = [stack.enter_context(ScriptedModel(script, logprobs=logprobs)) for script in (cheap, dear)]
        prices = {models[0].name: (0.1, 0.4), models[1].name: (2, 8)}
        yield *models, {"models": list(prices), "prices": prices, "seed": 0, "progress": False}
