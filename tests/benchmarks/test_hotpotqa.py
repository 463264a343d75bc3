import json

import duckdb
import pytest

from experiments.indexing import MIN_RECALL, pooled_recall
from inherit_mas.app.loader import load_environment
from inherit_mas.benchmarks import example, hotpotqa
from inherit_mas.benchmarks.base import Source
from inherit_mas.benchmarks.hotpotqa.environment import NOT_QUOTED, ONE_SOURCE
from inherit_mas.core.errors import InputError
from inherit_mas.core.metrics import mean_metrics
from inherit_mas.core.schemas import is_closed, strict
from inherit_mas.core.tool import Observation
from inherit_mas.retrieval import build_index
from inherit_mas.retrieval.tool import retrieved

RIVER = {
    "_id": "river",
    "question": "Which river flows through Austria's capital?",
    "answer": "the Danube river",
    "type": "bridge",
    "supporting_facts": [["Austria", 0], ["Vienna &amp; around", 2]],
    "context": [
        ["Austria", ["Austria's capital is Vienna."]],
        ["Vienna &amp; around", ["Vienna is a city.", "", " The Danube flows through it."]],
        ["Rhine", ["The Rhine is a river."]],
    ],
}
MOON = {
    "_id": 7,
    "question": "Is Titan a moon?",
    "answer": "yes",
    "type": "comparison",
    "supporting_facts": [["Titan", 0]],
    "context": [["Titan", ["Titan is a moon of Saturn."]]],
}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An empty data folder."""
    monkeypatch.setenv("INHERIT_MAS_DATA", str(tmp_path))
    (tmp_path / "hotpotqa").mkdir()
    return tmp_path / "hotpotqa"


@pytest.fixture
def load(folder):
    def load(*records, **flags):
        (folder / "mine.json").write_text(json.dumps(records))
        return load_environment("hotpotqa", Source(data=folder / "mine.json", **flags))

    return load


def search(environment, task, query):
    (tool,) = environment.tools(task)
    return Observation(tool.name, {"query": query}, tool.function(query=query))


def titles(seen):
    return {sentence.title for sentence in retrieved([seen])}


def output(answer, *facts):
    return {"answer": answer, "supporting_facts": [{"title": title, "sentence": n} for title, n in facts]}


def without(record, *names):
    return {name: value for name, value in record.items() if name not in names}


def save_as_the_hub_does(record, path):
    path.parent.mkdir(exist_ok=True)
    row = without(record, "_id") | {"id": str(record["_id"])}
    for field, second in ("supporting_facts", "sent_id"), ("context", "sentences"):
        row[field] = {"title": [a for a, _ in record[field]], second: [b for _, b in record[field]]}
    duckdb.sql("SELECT unnest(?)", params=[row]).write_parquet(str(path))


@pytest.mark.long
@pytest.mark.parametrize("name", ["dev_distractor.json", "dev_fullwiki.json"])
def test_all_twelve_figures_match_the_official_script(data, name):
    checks = data / "hotpotqa/checks"
    scores = hotpotqa.load(Source(data=data / "hotpotqa" / name)).score_file(checks / "baseline_predictions.json")
    expected = json.loads((checks / "baseline_expected.json").read_text())[name]
    assert len(expected) == 12
    assert mean_metrics(list(scores.values())) == pytest.approx(expected, abs=1e-9, rel=0)


@pytest.mark.parametrize(
    ("name", "count", "metrics"),
    [
        ("official_records_20.jsonl", 20, 12),
        ("hf_columns_20.jsonl", 20, 12),
        ("integer_ids_4.jsonl", 4, 12),
        ("test_fullwiki_no_answers_20.json", 20, 0),
        ("react_simplified_20.json", 20, 4),
    ],
)
def test_every_public_layout_runs(data, tmp_path, name, count, metrics):
    layouts, corpus = data / "hotpotqa/layouts", None
    if name.startswith("react"):
        build_index(layouts / "beir_corpus_500.jsonl", tmp_path)
        corpus = str(tmp_path)
    environment = hotpotqa.load(Source(data=layouts / name, corpus=corpus))
    tasks = environment.tasks()
    assert len({task.id for task in tasks}) == count
    assert titles(search(environment, tasks[0], tasks[0].text))
    assert len(environment.score(tasks[0], None) or ()) == metrics


@pytest.mark.slow
def test_one_pooled_search_finds_most_gold_paragraphs(data):
    assert pooled_recall(data) >= MIN_RECALL


def test_context_searches_a_questions_own_paragraphs_and_pooled_all(load):
    for corpus, found, fingerprints in ("context", set(), 2), ("pooled", {"Titan"}, 1):
        environment = load(RIVER, MOON, corpus=corpus)
        tasks = environment.tasks()
        assert titles(search(environment, tasks[0], "Saturn")) == found
        assert len({environment.tools(task)[0].fingerprint for task in tasks}) == fingerprints


def test_an_empty_context_finds_nothing(load):
    environment = load(RIVER | {"context": []})
    assert search(environment, environment.tasks()[0], "Vienna").result.startswith("No match")


@pytest.mark.parametrize("corpus", [None, "pooled"])
def test_a_file_without_contexts_can_score_but_needs_a_corpus_to_run(load, folder, corpus):
    environment = load(without(RIVER, "_id", "context", "supporting_facts"), corpus=corpus)
    (folder / "given.json").write_text('{"answer": {"1": "Danube"}}')
    assert environment.score_file(folder / "given.json") == {"1": {"em": 0, "f1": 2 / 3, "prec": 1, "recall": 0.5}}
    with pytest.raises(InputError, match=r"mine\.json, question 1: there is no context .* --corpus"):
        environment.tasks()


@pytest.mark.parametrize(
    ("record", "problem"),
    [
        (MOON, "the id '7' is also that of record 1"),
        (MOON | {"_id": "7"}, "the id '7' is also that of record 1"),
        (without(RIVER, "question"), "question: Field required"),
        (RIVER | {"question": " "}, "question: it is blank"),
        (RIVER | {"context": [["Austria", "One string."]]}, "context.0.1"),
        (RIVER | {"context": {"title": ["Austria"], "sentences": []}}, "two lists of one length"),
        (RIVER | {"supporting_facts": [["Austria", "first"]]}, "supporting_facts.0.1"),
    ],
)
def test_a_malformed_record_gets_one_line_with_its_file_and_place(load, record, problem):
    with pytest.raises(InputError, match=rf"\A.*mine\.json, record 2: .*{problem}.*\Z"):
        load(MOON, record)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"domains": ("email",)}, "takes no --domains; its own flags: --corpus"),
        ({"corpus": "poled"}, "--corpus takes context, pooled or the path of an index"),
        ({"paper": True}, r"CrazyMint/Inherit-MAS; save them, one a line, as .*paper_300_ids\.txt"),
    ],
)
def test_a_flag_that_cannot_be_met_is_explained(load, flags, message):
    with pytest.raises(InputError, match=message):
        load(RIVER, **flags)


def test_fetched_data_is_found_and_the_papers_questions_come_from_train(folder):
    for paper in False, True:
        with pytest.raises(InputError, match="inherit-mas data get hotpotqa"):
            hotpotqa.load(Source(paper=paper))
    records = [RIVER, MOON, RIVER | {"_id": "other"}]
    for record, download in zip(records, hotpotqa.DOWNLOADS["hotpotqa"], strict=True):
        save_as_the_hub_does(record, folder.parent / download.path)
    (folder / "paper_300_ids.txt").write_bytes(b"\xef\xbb\xbfother\r\n\r\n7 \r\n")
    for data in None, folder, folder.parent:
        dev = hotpotqa.load(Source(data=data))
        (task,) = dev.tasks()
        assert dev.score(task, output("Danube river", *RIVER["supporting_facts"]))["joint_em"] == 1
    assert hotpotqa.load(Source(paper=True)).paper_task_ids() == ["other", "7"]
    with pytest.raises(InputError, match=r"lacks 2 of the paper's 2 questions, such as other.* train split"):
        dev.paper_task_ids()


@pytest.mark.parametrize(
    ("given", "findings"),
    [
        (output("The Danube.", *RIVER["supporting_facts"]), []),
        (output("Yes", *RIVER["supporting_facts"]), []),
        (output("Danube", ("Vienna &amp; around", 2)), [f"warning: {ONE_SOURCE}"]),
        (output("Rhine", *RIVER["supporting_facts"]), [f"warning: {NOT_QUOTED}"]),
        (output(" ", *RIVER["supporting_facts"]), ["error: the answer is empty"]),
        (output("Danube"), ["warning: no supporting fact is cited"]),
        (output("Danube", ("Rhine", 0), ("Rhine", 0)), ['warning: "Rhine" [0] is cited but no search returned it']),
        (output("Danube", ("Austria", 1)), ['warning: "Austria" [1] is cited but no search returned it']),
    ],
)
def test_only_an_empty_answer_is_an_error(load, given, findings):
    environment = load(RIVER)
    (task,) = environment.tasks()
    found = environment.check(task, environment.output(**given), [search(environment, task, "Vienna")])
    assert list(map(str, found)) == findings


def test_the_judge_sees_cited_paragraphs_and_other_titles_once(load):
    environment = load(RIVER)
    (task,) = environment.tasks()
    seen = [search(environment, task, query) for query in ("Austria", "Danube", "Rhine", "Danube")]
    assert environment.evidence(task, output("Danube", ("Vienna &amp; around", 2)), seen).splitlines() == [
        '"Vienna &amp; around"',
        "[0] Vienna is a city.",
        "[2] The Danube flows through it.",
        'Retrieved, not cited: "Austria", "Rhine"',
    ]
    assert environment.evidence(task, None, []) == "Nothing was retrieved."


def test_exported_predictions_score_as_their_outputs_do(load, folder):
    environment = load(RIVER, MOON)
    outputs = {"river": output("A Danube!", ("Austria", 0), ("Rhine", 0), ("Austria", 0)), "7": None}
    (folder / "given.json").write_text(environment.format_predictions(outputs))
    scores = environment.score_file(folder / "given.json")
    assert scores == {task.id: environment.score(task, outputs[task.id]) for task in environment.tasks()}
    assert [scores["river"][name] for name in ("prec", "sp_f1", "joint_recall")] == [1, 0.5, 0.25]
    assert list(scores["7"].values()) == [0] * 12
    assert environment.breakdown(scores) == {"bridge": scores["river"], "comparison": scores["7"]}


def test_yes_and_no_get_no_partial_credit(load):
    environment = load(MOON)
    (task,) = environment.tasks()
    assert [environment.score(task, output(answer))["f1"] for answer in ("Yes.", "yes it is")] == [1, 0]


@pytest.mark.parametrize(
    ("record", "predictions", "message"),
    [
        (RIVER, "", "given.json is empty"),
        (RIVER, "[]", "given.json is not shaped"),
        (RIVER, '{"answer": {}, "sp": {"river": [["Austria"]]}}', "sp.river.0.1"),
        (RIVER, '{"answer": {"other": "x"}}', "answers no question of"),
        (without(RIVER, "answer"), '{"answer": {"river": "x"}}', "mine.json has no gold answers"),
    ],
)
def test_predictions_that_cannot_be_scored_are_refused(load, folder, record, predictions, message):
    (folder / "given.json").write_text(predictions)
    with pytest.raises(InputError, match=message):
        load(record).score_file(folder / "given.json")


def test_the_output_fits_strict_mode_and_a_long_answer_is_no_error():
    model = example.load(Source()).output
    assert is_closed(strict(model.model_json_schema()))
    assert model(**output("long " * 100)).answer == "long " * 100


def test_every_example_can_be_answered_from_what_its_searches_return(folder):
    environment = example.load(Source())
    golds = [json.loads(line) for line in example.QUESTIONS.read_text().splitlines()]
    assert (environment.name, len(golds)) == ("example", 4)
    for task, gold in zip(environment.tasks(), golds, strict=True):
        seen = [search(environment, task, task.text)]
        given = output(gold["answer"], *gold["supporting_facts"])
        assert len(titles(seen[0])) == 3
        assert environment.check(task, given, seen) == []
        assert gold["answer"] in environment.evidence(task, given, seen)
        assert environment.score(task, given)["joint_em"] == 1
    with pytest.raises(InputError, match="brings its own data"):
        example.load(Source(data=folder))
