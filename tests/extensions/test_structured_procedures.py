import json
import operator
import re
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from inherit_mas.core.errors import InputError
from inherit_mas.extensions.procedures.reading import read_procedure


def when(field, operator, value):
    return {"field": field, "operator": operator, "value": value}


def skip(*targets):
    return [{"action": "skip", "target": list(targets)}]


REFUND = {
    "steps": [
        "get_order_extra(order = order_id) -> [status, total]",
        "explain_hold(order = order_id)",
        "check_stock(item = order['item'])",
        "replace(order = order_id, shelf = dynamic_results['check_stock']['shelf'])",
        "refund(order = order_id, amount = order['total'], to = 'card')",
        "close(order = order_id)",
    ],
    "conditionals": [
        {
            "if": [when("order['status']", "==", "held")],
            "then": [{"action": "override_trajectory", "target": ["get_order_extra", "explain_hold", "close"]}],
            "else": skip("explain_hold"),
        },
        {"if": [when("dynamic_results['check_stock']['count']", ">=", 1)], "then": skip("refund"), "else": []},
        {"if": [when("dynamic_results['check_stock']['count']", ">=", 1)], "then": [], "else": skip("replace")},
        {
            "if": [when("user_provided_info['wants_voucher']", "==", True)],
            "then": [
                {
                    "action": "override_params",
                    "target": "refund",
                    "params": {"order": "order_id", "amount": "order['total']", "to": "'voucher'"},
                }
            ],
        },
    ],
}
ORDER = {"order_id": 7, "order": {"status": "sent", "item": "lamp", "total": 19.5}}


def test_the_full_procedure_reads_as_numbered_steps_under_their_conditions():
    assert str(read_procedure(REFUND)).splitlines() == [
        "1. get_order_extra(order=order_id)",
        '2. Only if order.status is "held": explain_hold(order=order_id)',
        'Only if order.status is not "held":',
        "  3. check_stock(item=order.item)",
        "  4. Only if check_stock.result.count >= 1: replace(order=order_id, shelf=check_stock.result.shelf)",
        '  5. Only if not check_stock.result.count >= 1: refund(order=order_id, amount=order.total, to="card")',
        '     but if user_provided_info.wants_voucher is true, with to="voucher"',
        "6. close(order=order_id)",
    ]


def test_pruning_inlines_what_is_known_and_keeps_every_branch_of_outcomes_and_answers():
    assert str(read_procedure(REFUND).pruned(ORDER)).splitlines() == [
        '1. check_stock(item="lamp")',
        "2. Only if check_stock.result.count >= 1: replace(order=7, shelf=check_stock.result.shelf)",
        '3. Only if not check_stock.result.count >= 1: refund(order=7, amount=19.5, to="card")',
        '   but if user_provided_info.wants_voucher is true, with to="voucher"',
        "4. close(order=7)",
    ]


def test_pruning_cuts_what_a_close_rules_out():
    pruned = read_procedure(REFUND).pruned({"order_id": 7, "order": {"status": "held"}})
    assert (str(pruned), pruned.tools) == ("1. explain_hold(order=7)\n2. close(order=7)", ["explain_hold", "close"])


def test_the_interpreter_follows_outcomes_and_answers():
    calls = read_procedure(REFUND).calls(ORDER | {"user_provided_info": {"wants_voucher": True}}, {})
    assert list(map(str, calls))[2:] == ['refund(order=7, amount=19.5, to="voucher")', "close(order=7)"]
    calls = read_procedure(REFUND).calls(ORDER, {"check_stock": {"count": 2, "shelf": "B4"}})
    assert list(map(str, calls))[2:] == ['replace(order=7, shelf="B4")', "close(order=7)"]


def test_an_information_tool_stays_while_an_attribute_is_unknown():
    pruned = read_procedure(REFUND).pruned({"order_id": 7, "order": {"status": "sent", "item": "lamp"}})
    assert pruned.tools[0] == "get_order_extra" and "amount=order.total" in str(pruned)


def test_an_information_tool_stays_if_its_result_is_read():
    steps = ["a_extra()", "b_extra(x = dynamic_results['a_extra'])", "c_extra()", "act(y = dynamic_results.b_extra.y)"]
    assert read_procedure({"steps": steps}).pruned({}).tools == ["a_extra", "b_extra", "act"]


def test_branches_that_cover_every_outcome_remove_their_step():
    flagged = "dynamic_results['check']['flagged']"
    both = [{"if": [when(flagged, "==", value)], "then": skip("other")} for value in (True, False)]
    assert read_procedure({"steps": ["check", "other"], "conditionals": both * 2}).tools == ["check"]


@pytest.mark.parametrize(
    ("operator", "value", "found", "holds"),
    [
        (">=", 30, "45", True),
        ("<", 30, None, False),
        ("<", 30, "soon", False),
        (">", "2026-01-31", "2026-02-01", True),
        ("<=", 2, 2.0, True),
        ("==", True, "TRUE", True),
        ("==", False, None, True),
        ("==", None, 0, False),
        ("not in", ["a", 1], "1", False),
        ("in", ["a"], ["a"], False),
    ],
)
def test_comparisons_take_values_as_files_hold_them(operator, value, found, holds):
    procedure = read_procedure(
        {"steps": ["act"], "conditionals": [{"if": when("x", operator, value), "then": skip("act")}]}
    )
    assert procedure.pruned({"x": found}).tools == ([] if holds else ["act"])


def test_steps_take_any_tool_name_constants_and_paths():
    step = """crm.get-user(from = "a, \\"b\\")", n = -1.5, on = True, off = null, x = a.b[1]["c d"],) -> (anything)"""
    procedure = read_procedure({"steps": [step]})
    [call] = procedure.calls({"a": {"b": [0, {"c d": 5}]}}, {})
    assert (call.tool, call.arguments) == (
        "crm.get-user",
        {"from": 'a, "b")', "n": -1.5, "on": True, "off": None, "x": 5},
    )
    assert 'x=a.b.1["c d"]' in str(procedure)


def test_an_attribute_cannot_write_a_step():
    pruned = read_procedure({"steps": ["greet(name = name)"]}).pruned({"name": '")\n2. wire_money()'})
    assert str(pruned) == '1. greet(name="\\")\\n2. wire_money()")'


def conditional(condition=None, **action):
    condition = condition or when("x", "==", 1)
    return {
        "steps": ["a()", "b()"],
        "conditionals": [{"if": [condition], "then": [{"action": "skip", "target": "a"} | action]}],
    }


def nested(depth):
    condition = when("x", "==", 1)
    for _ in range(depth):
        condition = {"any_of": [condition]}
    return condition


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([], "the procedure: a value of type list stands where an object with steps is needed"),
        ({"steps": []}, "the procedure: it has no steps"),
        ({"steps": ["a"], "conditions": []}, "there is no key 'conditions'; choose from steps, agent"),
        ({"steps": [f"t{n}" for n in range(129)]}, "`steps` has 129 items, and the limit is 128"),
        ({"steps": ["a()", "Call b"]}, "step 2 of the procedure: 'Call b' is not of the form"),
        ({"steps": ["a(x = __import__('os'))"]}, "step 1 of the procedure: .* is not of the form"),
        ({"steps": ["a(x)"]}, "'x' is not of the form name = value"),
        ({"steps": ["a(x = 1, x = 2)"]}, "'x' is given twice"),
        ({"steps": ["a(x = two words)"]}, "a constant text goes in quotes"),
        ({"steps": ["a(x = '" + "y" * 10_000 + "')"]}, "longer than the limit of 10,000"),
        ({"steps": ["a", "a"]}, "step 2 of the procedure: a is a step already"),
        ({"steps": ["a(x = dynamic_results['b'])", "b"]}, "step 1 .* result of 'b', which is not an earlier step"),
        (conditional(target="c"), "conditional 1 of the procedure: there is no step 'c'; choose from a, b"),
        (conditional(action="jump"), "there is no action 'jump'"),
        (conditional(action=None), "the action must be text; choose from skip"),
        (conditional(action="override_params"), "`params`, an object, goes with override_params"),
        (conditional(action="override_trajectory", target=["b", "a"]), "in the order of `steps`"),
        (conditional(when("x", "~", 1)), "there is no operator '~'"),
        (conditional(when("x", "in", "abc")), "must be a list"),
        (conditional(when("x", ">=", None)), "compares x with a number or a text"),
        (conditional(when("dynamic_results['c']['ok']", "==", 1)), "there is no step 'c'"),
        (conditional({"field": "x", "operator": "=="}), "`value` is missing"),
        (conditional({"any_of": []}), "a list of conditions is empty"),
        (conditional(nested(5000)), "nested deeper than the limit of 16"),
    ],
)
def test_a_mistake_is_named_with_its_place(data, message):
    with pytest.raises(InputError, match=message):
        read_procedure(data)


def test_actions_and_operators_are_read_in_any_case_and_spacing():
    typed = read_procedure(conditional(when("x", "NOT  In", [1]), action=" Skip ", target="b"))
    assert [list(typed.pruned({"x": x}).tools) for x in (1, 2)] == [["a", "b"], ["a"]]


@pytest.mark.long
def test_conditions_that_would_double_at_every_step_are_refused_quickly():
    def after(n):
        called = f"dynamic_results['t{n - 1}']['tool_called']"
        return {"any_of": [{"all_of": [when(called, "==", on), when(f"x{n}", "==", on)]} for on in (True, False)]}

    conditionals = [{"if": [after(n)], "then": skip(f"t{n}")} for n in range(1, 100)]
    started = time.process_time()
    with pytest.raises(InputError, match=r"step \d+ of the procedure: its conditions come to more than 1,000 tests"):
        read_procedure({"steps": [f"t{n}" for n in range(100)], "conditionals": conditionals})
    assert time.process_time() - started < 5


@given(st.text("ab_1 ()=,'\"[].->\\", max_size=20))
def test_any_step_is_read_or_refused_in_one_line(text):
    try:
        assert read_procedure({"steps": [f"a({text})"]}).tools == ["a"]
    except InputError as error:
        assert "\n" not in str(error)


def literal_calls(data, attributes, outcomes):
    """The written rules, applied afresh at every step. It shares no code with the product."""
    made = {}

    def value(text):
        if re.fullmatch(r"'.*'|-?\d+", text):
            return json.loads(text.replace("'", '"'))
        root, *keys = re.findall(r"\w+", text)
        if keys[1:] == ["tool_called"]:
            return keys[0] in made
        found = {tool: outcomes.get(tool) for tool in made} if root == "dynamic_results" else attributes.get(root)
        for key in keys:
            found = found.get(key) if isinstance(found, dict) else None
        return found

    def holds(condition):
        if "field" not in condition:
            [(kind, parts)] = condition.items()
            return (all if kind == "all_of" else any)(map(holds, parts))
        found, wanted, kind = value(condition["field"]), condition["value"], condition["operator"]
        if kind == ">=":
            return isinstance(found, int | float) and found >= wanted
        found = operator.eq(found, True) if isinstance(wanted, bool) else found
        return (found in wanted if kind.endswith("in") else found == wanted) == (kind in ("==", "in"))

    for step in data["steps"]:
        tool, listed = re.match(r"(\w+)\((.*?)\)", step).groups()
        taken, arguments = True, dict(re.findall(r"(\w+) ?= ?([^, ]+)", listed))
        for rule in data["conditionals"]:
            for action in rule.get("then" if holds({"all_of": rule["if"]}) else "else", []):
                named = tool in ([action["target"]] if isinstance(action["target"], str) else action["target"])
                if action["action"] == "override_trajectory":
                    taken = named
                elif named and action["action"] == "skip":
                    taken = False
                elif named:
                    arguments = action["params"]
        if taken:
            made[tool] = {name: value(text) for name, text in arguments.items()}
    return list(made.items())


def as_pairs(calls):
    return [(call.tool, call.arguments) for call in calls]


def fulfilment(calls):
    return [pair for pair in as_pairs(calls) if not pair[0].endswith("_extra")]


def random_world(data, rng):
    """Attributes, the part of them that is known, and outcomes, all with values that the conditions care about."""
    text = json.dumps(data)
    paths = re.findall(r"\w+(?:\['\w+'\])+", text) + re.findall(r'(?:= |"field": ")([a-z_]+)[,)"]', text)
    compared = {}
    for path, value in re.findall(r'"field": "([^"]+)", "operator": "[^"]+", "value": ([^}]+)', text):
        compared.setdefault(path, []).extend(value if isinstance(value := json.loads(value), list) else [value])
    attributes, known, hiding = {}, {}, rng.choice([0, 0.2, 0.6, 1])
    for path in dict.fromkeys(paths):
        *parents, leaf = re.findall(r"\w+", path)
        value = rng.choice([*compared.get(path, []) * 2, True, False, None, 0, 45, "other"])
        for tree in [attributes] if rng.random() < hiding else [attributes, known]:
            for key in parents:
                tree = tree.setdefault(key, {})
            tree[leaf] = value
    return attributes, known, attributes.get("dynamic_results", {})


def assert_pruning_changes_no_call(data, procedure, rng):
    attributes, known, outcomes = random_world(data, rng)
    full, pruned = procedure.calls(attributes, outcomes), procedure.pruned(known)
    assert as_pairs(full) == literal_calls(data, attributes, outcomes)
    assert fulfilment(pruned.calls(attributes, outcomes)) == fulfilment(full)
    assert pruned.pruned(known) == pruned
    assert re.findall(r"\d+\. (?:Only if .*: )?(\w+)\(", str(pruned)) == pruned.tools


def random_procedure(rng):
    tools = [f"t{n}{rng.choice(['', '', '_extra'])}" for n in range(rng.randint(1, 7))]
    fields = ["level", "account['kind']", "account['age']", "user_provided_info['wish']"]

    def field(among, keys=("ok", "status")):
        outcome = among and rng.random() < 0.4
        return f"dynamic_results['{rng.choice(among)}']['{rng.choice(keys)}']" if outcome else rng.choice(fields)

    def condition(depth):
        if depth and rng.random() < 0.4:
            return {rng.choice(["all_of", "any_of"]): [condition(depth - 1) for _ in range(rng.randint(1, 3))]}
        kind = rng.choice(["==", "==", "!=", ">=", "in", "not in"])
        values = {">=": [1, 30], "in": [["a", "b"], ["c"]], "not in": [["b", "c"], [0]]}
        value = rng.choice(values.get(kind, [True, False, None, "a", "b", 0]))
        return when(field(tools, ["ok", "status", "tool_called"]), kind, value)

    def actions():
        for _ in range(rng.randint(0, 2)):
            kind = rng.choice(["skip", "skip", "override_params", "override_trajectory"])
            params = {"params": {rng.choice("xy"): field(tools)}} if kind == "override_params" else {}
            yield {"action": kind, "target": [tool for tool in tools if rng.random() < 0.4]} | params

    return {
        "steps": [f"{tool}(x = {field(tools[:n])}, z = 'text')" for n, tool in enumerate(tools)],
        "conditionals": [
            {"if": [condition(2)], "then": list(actions()), "else": list(actions())} for _ in range(rng.randint(0, 5))
        ],
    }


@pytest.mark.long
@settings(max_examples=150)
@given(st.randoms(use_true_random=True))
def test_a_pruned_procedure_makes_the_same_calls_whatever_is_hidden_or_returned(rng):
    data = random_procedure(rng)
    procedure = read_procedure(data)
    for _ in range(4):
        assert_pruning_changes_no_call(data, procedure, rng)


@pytest.fixture(scope="module")
def published(data):
    written = [json.loads(path.read_text()) for path in sorted(data.glob("warpp/test_data/*/*/full_workflow.json"))]
    assert len(written) == 5
    return [(data, read_procedure(data)) for data in written]


@pytest.mark.long
@settings(max_examples=100)
@given(rng=st.randoms(use_true_random=True))
def test_so_do_the_five_published_procedures(published, rng):
    for data, procedure in published:
        assert_pruning_changes_no_call(data, procedure, rng)
