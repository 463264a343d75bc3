"""Other ways to learn a classifier from labelled rows, each set up as its own docs do. They need the `peers` extra."""

import json
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, Literal

from experiments.counting_proxy import CountingProxy
from inherit_mas.models import client, local
from inherit_mas.retrieval import Corpus
from inherit_mas.retrieval.paragraph import Paragraph

Labelled = tuple[str, str]
Classify = Callable[[str], str]
NEIGHBOURS = 6


@dataclass(frozen=True)
class Problem:
    """What every method is given. One that needs no validation rows may train on them too."""

    brief: str
    train: Sequence[Labelled]
    val: Sequence[Labelled]
    budget: int
    proxy: CountingProxy

    @property
    def labels(self) -> list[str]:
        return sorted({label for _, label in self.train})

    @property
    def route(self) -> dict[str, Any]:
        return {"api_base": self.proxy.url, "api_key": "none", "temperature": 0, "timeout": 3600}


def vote(problem: Problem) -> Classify:
    """No model: the commonest label of the nearest rows by BM25, and the nearer on a tie."""
    labels = dict([*problem.train, *problem.val])
    corpus = Corpus.in_memory(Paragraph("", (text,)) for text in labels)

    def classify(text: str) -> str:
        votes = Counter(labels[found.sentences[0]] for found in corpus.search(text, NEIGHBOURS))
        return max(votes, key=votes.__getitem__, default="")

    return classify


def plain_classifier(problem: Problem) -> Classify:
    """No language model: scikit-learn's logistic regression on the vectors of `--embeddings local`."""
    from sklearn.linear_model import LogisticRegression

    from inherit_mas.models.encoder import shared_encoder

    encode, (texts, labels) = shared_encoder(), zip(*problem.train, *problem.val, strict=True)
    model = LogisticRegression(C=30, max_iter=1000).fit(list(map(encode, texts)), labels)
    return lambda text: str(model.predict([encode(text)])[0])


def plain_instruction(problem: Problem) -> Classify:
    """GEPA's starting point."""
    return _prompted(problem, _instruction(problem))


def gepa(problem: Problem) -> Classify:
    """Its default adapter, with the model as its own reflector."""
    import gepa
    from gepa.adapters.default_adapter.default_adapter import DefaultAdapter

    adapter = DefaultAdapter("openai/local", None, local.slots(), problem.route | _only_labels(problem))
    train, val = (
        [{"input": t, "answer": a, "additional_context": {}} for t, a in rows] for rows in (problem.train, problem.val)
    )
    limit = problem.proxy.tokens + problem.budget
    result = gepa.optimize(
        {"system_prompt": _instruction(problem)},
        train,
        val,
        adapter=adapter,
        reflection_lm="openai/local",
        reflection_lm_kwargs=problem.route | {"max_tokens": 1024},
        stop_callbacks=lambda _: problem.proxy.tokens >= limit,
        cache_evaluation=True,
    )
    return _prompted(problem, result.best_candidate["system_prompt"])


def bootstrap_few_shot(problem: Problem) -> Classify:
    """With its defaults: four bootstrapped examples among sixteen."""
    dspy, program, rows = _dspy(problem)
    optimizer = dspy.BootstrapFewShot(metric=lambda row, predicted, trace=None: row.label == predicted.label)
    return _classifier(optimizer.compile(program, trainset=rows))


def knn_few_shot(problem: Problem) -> Classify:
    """With the encoder of its docs. The rows have labels, so no model call is spent on bootstrapping them."""
    from inherit_mas.models.encoder import Encoder

    dspy, program, rows = _dspy(problem)
    encode = Encoder()
    vectorizer = dspy.Embedder(lambda texts: [encode(text) for text in texts], caching=False)
    return _classifier(dspy.KNNFewShot(NEIGHBOURS, rows, vectorizer, max_bootstrapped_demos=0).compile(program))


def classify_all(classify: Classify, texts: Sequence[str]) -> list[str]:
    with ThreadPoolExecutor(local.slots()) as threads:
        return list(threads.map(classify, texts))


def _instruction(problem: Problem) -> str:
    return f'{problem.brief} Reply with a JSON object whose "answer" is one of: {", ".join(problem.labels)}.'


def _only_labels(problem: Problem) -> dict[str, Any]:
    """Replies are held to the form that ours have. Held to a bare label, the model gets fewer right."""
    replies = (json.dumps(json.dumps({"answer": label})) for label in problem.labels)
    return {"max_tokens": 64, "extra_body": {"grammar": f"root ::= {' | '.join(replies)}"}}


def _prompted(problem: Problem, instruction: str) -> Classify:
    def classify(text: str) -> str:
        messages = [{"role": "system", "content": instruction}, {"role": "user", "content": text}]
        reply = client.litellm().completion("openai/local", messages, **problem.route, **_only_labels(problem))
        return str(json.loads(reply.choices[0].message.content)["answer"])

    return classify


def _dspy(problem: Problem) -> tuple[Any, Any, list[Any]]:
    import dspy

    dspy.configure(lm=dspy.LM("openai/local", "chat", cache=False, max_tokens=256, **problem.route))
    fields = {"message": (str, dspy.InputField()), "label": (Literal[tuple(problem.labels)], dspy.OutputField())}
    rows = [dspy.Example(message=t, label=a).with_inputs("message") for t, a in (*problem.train, *problem.val)]
    return dspy, dspy.Predict(dspy.Signature(fields, problem.brief)), rows


def _classifier(program: Any) -> Classify:
    from dspy.utils.exceptions import AdapterParseError

    def classify(text: str) -> str:
        try:
            return str(program(message=text).label)
        except AdapterParseError:  # DSPy has tried two formats by now
            return "unreadable"

    return classify


PEERS: dict[str, Callable[[Problem], Classify]] = {
    "vote of the nearest rows": vote,
    "a plain classifier": plain_classifier,
    "a plain instruction": plain_instruction,
    "GEPA": gepa,
    "DSPy BootstrapFewShot": bootstrap_few_shot,
    "DSPy KNNFewShot": knn_few_shot,
}
