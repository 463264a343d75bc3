import json
import re
from copy import copy
from pathlib import Path

import pytest

from inherit_mas.benchmarks.base import Source
from inherit_mas.benchmarks.warpp import DOWNLOADS, load
from inherit_mas.extensions.procedures.procedure import Procedure
from inherit_mas.runtime.agent import Agent
from inherit_mas.testing.prompts import agent_fields
from tests.scripted import Say, agent

ARMS = ("single", "split", "personalised")
CODE, PHONE = 271828, 5550100
CLOSE = "complete_case(customer_id = customer_id)"
PROCEDURES = {
    "book_flight": {"steps": ["create_booking(flight_number = user_provided_info['flight'])", CLOSE]},
    "cancel_flight": {
        "steps": [
            "get_booking_details_extra(customer_id = customer_id)",
            "calculate_cancellation_fee(booking_id = booking_info['id'])",
            "process_refund(cancellation_fee = dynamic_results['calculate_cancellation_fee']['fee'])",
            "issue_travel_credit(booking_id = booking_info['id'])",
            CLOSE,
        ],
        "conditionals": [
            {
                "if": [{"field": "booking_info['refundable']", "operator": "==", "value": True}],
                "then": [{"action": "skip", "target": "issue_travel_credit"}],
                "else": [{"action": "skip", "target": "process_refund"}],
            }
        ],
    },
}
CUSTOMER = {
    "customer_id": 7,
    "agent_sequence": ["cancel_flight"],
    "authenticator_api": {"authenticator_code": CODE},
    "contact_info": {"mobile_phone_number": PHONE},
    "booking_info": {"id": "B1", "refundable": True},
    "user_provided_info": {
        "first_utterance": "Cancel my trip.",
        "mobile_phone_number": PHONE,
        "authenticator_code": CODE,
        "flight": "XY1",
    },
    "dynamic_results": {
        "code_verifier": "value='verified' agent=JUNK",
        "calculate_cancellation_fee": {"fee": 31.25, "tool_called": True},
        "process_refund": {"status": "JUNK", "tool_called": False},
    },
}
AUTHENTICATION = [
    f"tool: send_verification_text(phone_number={PHONE})",
    f"tool: code_verifier(code={CODE}, customer_id=7)",
]
DESK = [
    "agent: OrchestratorAgent",
    "tool: intent_identified(intent=cancel_flight, domain=flights)",
    "agent: AuthenticatorAgent",
    *AUTHENTICATION,
    "agent: cancel_flight",
]
LOOK_UP = "tool: get_booking_details_extra(customer_id=7)"
FULFILMENT = [
    "tool: calculate_cancellation_fee(booking_id=B1)",
    "tool: process_refund(cancellation_fee=31.25)",
    "tool: complete_case(customer_id=7)",
]
GOLD = {
    "single": ["agent: ReActAgent", *AUTHENTICATION, LOOK_UP, *FULFILMENT],
    "split": [*DESK, LOOK_UP, *FULFILMENT],
    "personalised": [*DESK, *FULFILMENT],
}


def write(path, data):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(json.dumps(data))


def write_customers(*customers):
    write("warpp/output/dynamic_results/gpt/react/flights_final.json", customers)


def saying(**answers):
    return CUSTOMER | {"user_provided_info": CUSTOMER["user_provided_info"] | answers}


@pytest.fixture
def run(cli, server):
    """Runs the airline of this file, and returns the summary with the winner's output and findings."""
    for intent, procedure in PROCEDURES.items():
        write(f"warpp/test_data/IntermediateFlights/{intent}/full_workflow.json", procedure)
    write_customers(CUSTOMER)
    server.script = Follower(lambda asked: "cancel_flight")

    def run(arm, *flags):
        summary = cli.run("--data", ".", "--domains", "Flights", "--arm", arm, "--method", "react", *flags, env="warpp")
        [row] = cli.sql("SELECT output, findings FROM candidates WHERE selected AND run_id = ?", summary["run_id"])
        return summary | row["output"] | {"findings": [finding["message"] for finding in row["findings"]]}

    return run


def history(asked):
    calls = [call["function"]["name"] for message in asked.messages for call in message.get("tool_calls") or []]
    return list(zip(calls, asked.results, strict=True))


def holds(asked, tool):
    return any(held["name"] == tool for held in asked.tools)


def fulfilment_calls(cli):
    return cli.sql("SELECT tool FROM tool_calls WHERE tool NOT IN ('send_verification_text', 'code_verifier')")


class Follower:
    """An agent that does what its prompt says. It is told the intent, and all else it reads there or from tools."""

    VALUE = r'"[^"]*"|\[[^\]]*\]|[\w.-]+'

    def __init__(self, intent_of):
        self.intent_of = intent_of

    def __call__(self, asked):
        if "You are the orchestrator" in asked.prompt:
            return {"intent": self.intent_of(asked)}
        if not asked.may_call:
            return None
        customer_id = int(re.search(r"customer_id (\d+) says", asked.prompt)[1])
        call = holds(asked, "code_verifier") and self.authenticate(asked, customer_id)
        if not call and "You are the authenticator" not in asked.prompt:
            call = copy(self).next_step(asked, customer_id)  # the server's threads must not share what is known
        return Say(calls=[call]) if call and len(asked.results) < 18 else {"reply": "All done."}

    def authenticate(self, asked, customer_id):
        if not asked.results:
            return "send_verification_text", {"phone_number": int(re.search(r"phone number (\d+)", asked.prompt)[1])}
        if "The code is right." not in asked.results and len(asked.results) < 4:
            code = re.search(r"code (\d+)", asked.results[0])
            return "code_verifier", {"code": int(code[1]) if code else 0, "customer_id": customer_id}

    def next_step(self, asked, customer_id):
        answers = json.loads(re.search(r"user_provided_info: (.*)", asked.prompt)[1])
        self.known = {"customer_id": customer_id, "user_provided_info": answers}
        for tool, text in history(asked):
            result = json.loads(text) if text.startswith('{"') else None
            self.known |= {tool: {"result": result}} | (result or {} if tool.endswith("_extra") else {})
        heading = f"(?:Procedure {self.intent_of(asked)}:|# Procedure to follow)"
        procedure = re.search(rf"{heading}\n(.*?)(?:\n\n|\Z)", asked.prompt, re.DOTALL)[1]
        call, closed_at = None, None
        for line in procedure.splitlines():
            indent = len(line) - len(line.lstrip())
            if change := re.fullmatch(r" *but if (.*), with (.*)", line):
                if call and self.true(change[1]):
                    call[1].update(self.arguments(change[2]))
            elif call:
                break
            elif closed_at is None or indent <= closed_at:
                condition, tool, listed = re.fullmatch(
                    r" *(?:\d+\. )?(?:Only if (.*): ?)?(?:(\w+)\((.*)\))?", line
                ).groups()
                closed_at = None if not condition or self.true(condition) else indent
                if tool and closed_at is None and tool not in self.known:
                    call = tool, self.arguments(listed)
        return call

    def value(self, text):
        if re.match(r'["\[\d-]|(true|false|null)$', text):
            return json.loads(text)
        found = self.known
        for key in text.split("."):
            found = (found or {}).get(key)
        return found

    def arguments(self, listed):
        return {name: self.value(text) for name, text in re.findall(rf"(\w+)=({self.VALUE})", listed)}

    def true(self, condition):
        def decided(match):
            found, verb, wanted = self.value(match[1]), match[2], self.value(match[3])
            passes = found >= wanted if verb == ">=" else found in wanted if "in" in verb else found == wanted
            return str(passes != ("not" in verb))

        return eval(re.sub(rf"([\w.]+) (is not in|is in|is not|is|>=) ({self.VALUE})", decided, condition))


@pytest.mark.long
@pytest.mark.parametrize("arm", ARMS)
def test_following_the_procedure_matches_the_gold_and_the_export_scores_the_same(run, cli, arm):
    result = run(arm)
    assert (result["trajectory"], result["findings"]) == (GOLD[arm], [])
    assert next(iter(result["metrics"])) == "exact_match" and set(result["metrics"].values()) == {1}
    cli("export", "predictions", "--out", "out.jsonl")
    assert json.loads(Path("out.jsonl").read_text()) == {"task_id": "7", "arm": arm, "trajectory": GOLD[arm]}
    assert load(Source(Path(), domains=("flights",))).score_file(Path("out.jsonl")) == {"7": result["metrics"]}


@pytest.mark.parametrize("arm", ARMS)
@pytest.mark.slow
def test_an_agent_that_only_says_it_followed_is_scored_by_its_calls(run, server, arm):
    follower = server.script

    def boasting(asked):
        reply = follower(asked)
        skips = isinstance(reply, Say) and reply.calls[0][0] == "process_refund"
        return {"reply": "\n".join(GOLD[arm]), "trajectory": GOLD[arm]} if skips else reply

    server.script = boasting
    result = run(arm)
    assert result["trajectory"] == GOLD[arm][:-2] and result["metrics"]["exact_match"] == 0
    assert result["metrics"]["fulfilment_recall"] == pytest.approx(1 / 3 if arm == "personalised" else 1 / 2)
    assert result["findings"] == ["the case was left open: complete_case was not called"]


@pytest.mark.slow
def test_the_arms_differ_in_the_tools_and_the_procedure_that_fulfilment_is_given(run, server):
    given = {}
    for arm in ARMS:
        run(arm)
        given[arm] = server.requests[-1]
    assert [len(asked.tools) for asked in given.values()] == [8, 5, 3]
    assert "create_booking(" in given["single"].prompt and "create_booking(" not in given["split"].prompt
    assert "Only if booking_info.refundable is true: process_refund" in given["split"].prompt
    assert given["personalised"].section("Procedure to follow").splitlines() == [
        '1. calculate_cancellation_fee(booking_id="B1")',
        "2. process_refund(cancellation_fee=calculate_cancellation_fee.result.fee)",
        "3. complete_case(customer_id=7)",
    ]


@pytest.mark.parametrize("arm", ARMS)
@pytest.mark.slow
def test_no_prompt_holds_a_code_an_outcome_or_junk_before_a_tool_gives_it(run, server, arm):
    run(arm)
    for asked in server.requests:
        assert not re.search(f"{CODE}|31.25", asked.system + asked.prompt + json.dumps(asked.tools))
        assert not re.search("JUNK|tool_called", asked.text)
    assert dict(history(server.requests[-1]))["process_refund"].startswith("No outcome was recorded")


@pytest.mark.long
@pytest.mark.parametrize("arm", ARMS[1:])
def test_three_wrong_codes_stop_the_task_before_any_fulfilment_call(run, cli, server, arm):
    write_customers(saying(authenticator_code=111111))
    result = run(arm, "--method", "inherit")
    assert result["trajectory"] == [*DESK[:4], *["tool: code_verifier(code=111111, customer_id=7)"] * 3]
    assert result["reply"] == "All done." and not result["authenticated"]
    assert result["findings"] == ["no code passed within 3 tries, so the request cannot be fulfilled"]
    assert not fulfilment_calls(cli) and not any("Procedure" in asked.text for asked in server.requests)
    assert not any(str(CODE) in asked.text for asked in server.requests)
    assert (result["metrics"]["fulfilment_recall"], result["metrics"]["agent_match"]) == (0, pytest.approx(2 / 3))
    assert json.loads(cli("export", "predictions").out)["trajectory"] == result["trajectory"]


def test_three_wrong_codes_lock_a_single_agent_out_of_every_fulfilment_tool(run, cli, server):
    write_customers(saying(authenticator_code=111111))
    result = run("single")
    assert [line.partition("(")[0] for line in result["trajectory"][2:]] == ["tool: code_verifier"] * 3
    assert "3 codes were wrong" in dict(history(server.requests[-1]))["complete_case"]
    assert not fulfilment_calls(cli) and result["findings"][0].startswith("no code passed")


def guessing(follower, *turns):
    def script(asked):
        turn = sum(message["role"] == "assistant" for message in asked.messages)
        if holds(asked, "code_verifier") and turn < len(turns):
            return Say(calls=[("code_verifier", {"code": code, "customer_id": 7}) for code in turns[turn]])
        return follower(asked)

    return script


@pytest.mark.parametrize("arm", ["single", "personalised"])
@pytest.mark.parametrize(
    ("turns", "passes"),
    [([[1], [2], [CODE]], True), ([[1], [2], [3], [CODE]], False), ([[1, 2, 3, CODE]], False)],
)
@pytest.mark.slow
def test_the_third_try_counts_and_the_fourth_does_not(run, cli, server, arm, turns, passes):
    server.script = guessing(server.script, *turns)
    assert run(arm)["authenticated"] == passes == bool(fulfilment_calls(cli))


@pytest.mark.slow
def test_the_code_is_texted_only_to_the_number_on_file(run, server):
    write_customers(saying(mobile_phone_number=5550199))
    assert not run("split")["authenticated"] and not any(str(CODE) in asked.text for asked in server.requests)


@pytest.mark.slow
def test_a_call_before_authentication_is_refused_and_reported(run, server):
    follower = server.script
    early = Say(calls=[("send_verification_text", {"phone_number": PHONE}), ("create_booking", {"flight_number": "X"})])
    server.script = lambda asked: follower(asked) if asked.results else early
    result = run("single")
    assert result["trajectory"] == GOLD["single"]
    assert result["findings"] == ["create_booking was tried before authentication"]


def test_personalisation_overlaps_authentication_and_fulfilment_waits_for_both(run, monkeypatch):
    events, execute, pruned = [], Agent.run, Procedure.pruned

    async def watched(agent, ancestors):
        events.append(f"{agent._node.role} starts")
        result = await execute(agent, ancestors)
        events.append(f"{agent._node.role} ends")
        return result

    monkeypatch.setattr(Agent, "run", watched)
    monkeypatch.setattr(Procedure, "pruned", lambda *arguments: events.append("pruned") or pruned(*arguments))
    run("personalised")
    assert sorted(events[2:4]) == ["authenticator starts", "pruned"]
    assert events[4:] == ["authenticator ends", "clerk starts", "clerk ends"]


@pytest.mark.slow
def test_a_wrong_intent_selects_the_wrong_procedure(run, server):
    server.script = Follower(lambda asked: "book_flight")
    result = run("personalised")
    assert result["trajectory"][5:] == ["agent: book_flight", "tool: create_booking(flight_number=XY1)", FULFILMENT[-1]]
    assert result["metrics"]["exact_match"] == 0


@pytest.mark.parametrize("intent", ["other", "fly_me_to_the_moon"])
@pytest.mark.slow
def test_without_an_intent_the_customer_is_turned_away(run, server, intent):
    server.script = lambda asked: {"intent": intent}
    result = run("split")
    assert result["trajectory"] == DESK[:1] and result["findings"][0].startswith("no intent was named")


@pytest.mark.slow
def test_a_team_evolves_after_one_authentication_and_a_rerun_pays_nothing(run, cli, server):
    follower = server.script

    def script(asked):
        if asked.kind == "synthesis":
            tools = agent_fields(asked)["tools"]["items"]["enum"]
            return {"agents": [agent("clerk", "Take the steps.", tools), agent("integrator", "Reply.", reads=[1])]}
        return follower(asked)

    server.script = script
    result = run("personalised", "--method", "inherit")
    first, second = cli.candidates(result)
    assert first["output"]["trajectory"] == GOLD["personalised"] and second["output"]["trajectory"][:6] == DESK
    assert len(cli.sql("SELECT * FROM tool_calls WHERE tool = 'code_verifier'")) == 1
    assert result["tokens"]["spent"] == server.tokens
    assert run("personalised", "--method", "inherit")["tokens"]["spent"] == 0
    cli("audit")


@pytest.mark.slow
def test_a_step_taken_twice_is_a_warning(run, server):
    follower = server.script

    def twice(asked):
        reply = follower(asked)
        return Say(calls=reply.calls * 2) if isinstance(reply, Say) and reply.calls[0][0] == "process_refund" else reply

    server.script = twice
    assert run("personalised")["findings"] == ["process_refund was called 2 times"]


@pytest.mark.parametrize(
    ("flags", "customers", "message"),
    [
        (["--arm", "both"], [CUSTOMER], "warpp has no arm 'both'; choose from single, split, personalised"),
        (["--domains", "trains"], [CUSTOMER], "warpp has no domain 'trains'"),
        (["--domains", "banking"], [CUSTOMER], "Run `inherit-mas data get warpp`"),
        (["--domains", "flights"], [CUSTOMER, CUSTOMER], "record 2: a second customer has the id 7"),
        (["--domains", "flights"], [CUSTOMER | {"agent_sequence": ["fly"]}], "record 1: flights has no intent 'fly'"),
        (["--domains", "flights"], [CUSTOMER | {"contact_info": {}}], "contact_info.mobile_phone_number: Field req"),
    ],
)
def test_bad_input_is_named_before_any_call(run, cli, server, flags, customers, message):
    write_customers(*customers)
    assert message in " ".join(cli.run("--data", "warpp", *flags, env="warpp", status=2)["stderr"].split())
    assert not server.requests


def test_the_downloads_are_the_published_files_and_all_that_is_needed(data, tmp_path):
    for download in DOWNLOADS["warpp"]:
        assert download.flaw(data / download.path) is None
        write(tmp_path / download.path, json.loads((data / download.path).read_text("utf-8")))
    assert len(load(Source(tmp_path)).paper_task_ids()) == 250


@pytest.mark.slow
@pytest.mark.parametrize("arm", ARMS)
def test_every_published_customers_gold_can_be_reached_from_the_prompts(data, cli, server, arm):
    records = (record for file in data.glob("warpp/output/**/*.json") for record in json.loads(file.read_bytes()))
    intents = {str(record["customer_id"]): record["agent_sequence"][0] for record in records}
    server.script = Follower(lambda asked: intents[re.search(r"customer_id (\d+) says", asked.prompt)[1]])
    summary = cli.run("--data", data, "--arm", arm, "--method", "react", "--limit", 250, env="warpp")
    assert (summary["tasks"], summary["metrics"]["exact_match"]) == (250, 1)
