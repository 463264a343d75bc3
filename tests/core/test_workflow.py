import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from inherit_mas.core.workflow.edits import Edit, drop
from inherit_mas.core.workflow.graph import Grammar, Node, Workflow
from inherit_mas.core.workflow.menu import KEEP, Decision, Menu
from inherit_mas.core.workflow.roles import ROLES
from inherit_mas.evolution.synthesize import read_team, team_schema
from tests.scripted import instance

GRAMMAR = Grammar(ROLES, ["search", "calendar.read", "mail.read"])


def node(name, *inputs, tools=(), role="researcher", instruction="Work."):
    return Node(id=name, role=role, instruction=instruction, inputs=inputs, tools=tools)


def workflow(*nodes):
    return Workflow(nodes=nodes)


DIAMOND = workflow(node("a"), node("b", "a", tools=("search",)), node("c", "a"), node("d", "b", "c"))


def assert_valid(flow):
    """The rules again, written apart from the validator."""
    ids = [n.id for n in flow.nodes]
    assert 1 <= len(ids) == len(set(ids)) <= 8
    assert sum(len(n.inputs) for n in flow.nodes) <= 12
    reaches_last = {ids[-1]}
    for position, n in reversed(list(enumerate(flow.nodes))):
        assert n.id in reaches_last
        assert set(n.inputs) <= set(ids[:position])
        assert len(set(n.inputs)) == len(n.inputs)
        assert set(n.tools) <= set(GRAMMAR.tools)
        reaches_last |= set(n.inputs)


@pytest.mark.long
@settings(max_examples=20)
@given(st.integers(0, 10**9), st.sampled_from([0, 0.05, 0.3]))
def test_any_sequence_of_menu_edits_and_drops_leaves_a_valid_workflow(seed, drop_rate):
    rng = random.Random(seed)
    flow = read_team(GRAMMAR, instance(team_schema(GRAMMAR), rng))
    seen = {flow.shape()}
    for step in range(25):
        before = flow
        flow, _ = drop(flow, [n.id for n in flow.nodes if rng.random() < drop_rate], GRAMMAR)
        assert_valid(flow)
        menu = Menu(flow, GRAMMAR, seen)
        label, entry = rng.choice(list(menu.entries.items()))
        if entry:
            edit = menu.choose(label, tool=entry.tool, role=rng.choice(ROLES).name, instruction=f"Step {step}.")
            flow = edit.apply(flow, GRAMMAR)
        assert_valid(flow)
        assert flow.shape() not in seen
        assert flow.output.id == before.output.id
        assert flow.holds_tools or not before.holds_tools
        seen.add(flow.shape())


@pytest.mark.parametrize(("named", "kept"), [("a", "a"), ("aa", "a"), ("abc", "abc"), ("aaa", ""), ("abb", "")])
def test_a_list_of_writes_that_repeats_itself_to_its_limit_rules_none_out(named, kept):
    reply = {"writes": list(named), "team": {"single": {"role": "researcher"}}}
    assert read_team(Grammar(ROLES, [], list("abc")), reply).writes == tuple(kept)


def test_a_random_instance_of_the_reply_schemas_is_nearly_always_a_decision():
    rng, valid = random.Random(0), 0
    for _ in range(200):
        flow = read_team(GRAMMAR, instance(team_schema(GRAMMAR), rng))
        menu = Menu(flow, GRAMMAR, {flow.shape()})
        try:
            menu.read(Decision.model_validate(instance(menu.schema, rng)))
            valid += 1
        except ValueError:
            pass
    assert valid >= 190


@pytest.mark.parametrize(
    ("nodes", "problem"),
    [
        ([], "1 to 8 nodes"),
        ([node(f"n{i}", *([f"n{i - 1}"] if i else [])) for i in range(9)], "1 to 8 nodes"),
        ([node(f"n{i}", *(f"n{j}" for j in range(i))) for i in range(6)], "at most 12 edges"),
        ([node("a"), node("a", "a")], "id of its own"),
        ([node("a", "b"), node("b", "a")], "not an earlier node"),
        ([node("a"), node("b")], "no node reads node 'a'"),
        ([node("a", tools=("mail.send",))], "not a read tool"),
        ([node("a", role="poet")], "the roles are"),
        ([node("a", instruction=" ")], "no instruction"),
        ([node("a"), node("b", "a", "a")], "twice"),
    ],
)
def test_the_grammar_names_what_is_wrong(nodes, problem):
    assert problem in GRAMMAR.problem(workflow(*nodes))


def test_dropping_a_node_connects_its_inputs_to_its_readers():
    flow, dropped = drop(DIAMOND, ["c"], GRAMMAR)
    assert (dropped, flow.output.inputs) == (("c",), ("b", "a"))


def test_the_output_and_the_last_holder_of_tools_are_never_dropped():
    twins = workflow(node("a", tools=("search",)), node("b", tools=("search",)), node("c", "a", "b"))
    assert drop(twins, ["a", "b", "c"], GRAMMAR)[1] == ("a",)


def test_the_menu_offers_every_kind_of_edit():
    menu = Menu(DIAMOND, GRAMMAR, {DIAMOND.shape()})
    details = {"role": "verifier", "instruction": "New."}

    def after(label, tool=""):
        flow = menu.choose(label, tool=tool, **details).apply(DIAMOND, GRAMMAR)
        return {n.id: n for n in flow.nodes}

    assert after("rewrite a")["a"].instruction == "New."
    assert after("toggle c", "mail.read")["c"].tools == ("mail.read",)
    assert after("link b c")["c"].inputs == ("a", "b")
    assert after("unlink a c")["c"].inputs == ()
    assert after("first c d")["d"].inputs == ("c", "b")
    assert after("feed d")["d"].inputs == ("b", "c", "verifier")
    inserted = after("insert b d")
    assert (inserted["verifier"].inputs, inserted["d"].inputs) == (("b",), ("verifier", "c"))
    assert inserted["verifier"].tools == tuple(GRAMMAR.tools)
    assert "a" not in after("remove a")
    assert not {KEEP, "remove d", "remove b", "unlink b d", "first b d"} & menu.entries.keys()


def test_the_menu_hides_what_leads_to_a_workflow_already_run():
    linked = Edit(op="add_edge", node="c", source="b").apply(DIAMOND, GRAMMAR)
    assert "unlink b c" in Menu(linked, GRAMMAR, {linked.shape()}).entries
    assert "unlink b c" not in Menu(linked, GRAMMAR, {linked.shape(), DIAMOND.shape()}).entries


def test_a_rewrite_must_differ():
    with pytest.raises(ValueError, match="changes nothing"):
        Menu(DIAMOND, GRAMMAR, {DIAMOND.shape()}).choose("rewrite a", instruction=" Work. ")
