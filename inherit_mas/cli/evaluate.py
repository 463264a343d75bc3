"""`eval`."""

from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from inherit_mas.cli import flags
from inherit_mas.cli.files import Config
from inherit_mas.cli.options import DEFAULT_STORE, Data, Json, StoreFile, open_store, store_flag
from inherit_mas.cli.terminal import dollars, print_json, print_table, say
from inherit_mas.core.errors import GateFailed, InputError

if TYPE_CHECKING:
    from inherit_mas.app.job import Job
    from inherit_mas.core.team import TeamSpec


@flags.with_settings(use="serve", also=("judge_model",))
def evaluate(
    team: Annotated[Path, Argument(metavar="TEAM", help="The team file that `optimize` wrote.")],
    data: Data = None,
    fail_under: Annotated[float | None, Option(metavar="X", help="Exit with 4 if the score is under this.")] = None,
    against: Annotated[
        Path | None,
        Option(metavar="TEAM", help="Another team. Exit with 4 if the paired 95% interval shows that it is better."),
    ] = None,
    env: flags.TeamEnvironment = "tasks",
    tasks: flags.Tasks = None,
    limit: flags.Limit = None,
    config: Config = None,
    store: StoreFile = DEFAULT_STORE,
    json: Json = False,
    **given: Any,
) -> None:
    """Score a saved team on rows with answers, and fail if it is below a given score or worse than another team."""
    import asyncio

    from inherit_mas.app.evolution_run import EvolutionRun
    from inherit_mas.app.gate import gate, require_gate
    from inherit_mas.app.team_file import read_team
    from inherit_mas.cli.progress import finish

    paths = [team, *filter(None, [against])]
    teams = list(map(read_team, paths))
    with ExitStack() as stack:
        jobs = [_job(stack, _for_team(given, one, teams), env, data, tasks, limit) for one in teams]
        asyncio.run(require_gate(jobs, fail_under))
        opened = stack.enter_context(open_store(store, create=True))
        runs = [finish(EvolutionRun(opened, job)) for job in jobs]
        found = gate(runs[0], runs[1] if against else None, fail_under)
    if json:
        print_json(found)
    else:
        _print(found, paths, store_flag(store))
    if not found["passed"]:
        raise GateFailed(f"the gate failed: {'; '.join(found['reasons'])}")


def _for_team(given: dict[str, Any], team: "TeamSpec", teams: "list[TeamSpec]") -> dict[str, Any]:
    """The flags, less the prices and replacements of models that only the other team names."""
    others = {name for one in teams for name in one.model_names} - {*team.model_names, given.get("judge_model")}
    others |= {new for old, new in given.get("replace_model", {}).items() if old in others}
    others -= {given.get("model"), *(given.get("replace_model", {}).get(name) for name in team.model_names)}
    by_model = (name for name in ("prices", "replace_model") if name in given)
    own = {name: {model: value for model, value in given[name].items() if model not in others} for name in by_model}
    return given | own | {"workflow": team, "candidates": 1}


def _job(
    stack: ExitStack, given: dict[str, Any], env: str, data: Path | None, ids: str | None, limit: int | None
) -> "Job":
    from inherit_mas.app.job import Job, Origin
    from inherit_mas.app.loader import chosen_tasks
    from inherit_mas.core.settings import Settings

    if env.lower() == "tasks" and not data:
        raise InputError("give the rows as --data FILE, or a benchmark as --env")
    source = flags.take_source(given, data, ids, env)
    origin = Origin.here(env, source, settings := Settings.of(**given))
    environment = stack.enter_context(origin.opened())
    chosen = chosen_tasks(environment, ids, limit)
    return Job.of(environment, chosen, settings, origin)


def _print(found: dict[str, Any], paths: list[Path], flag: str) -> None:
    from inherit_mas.report.scores import gain_in_words

    def row(path: Path, run: dict[str, Any]) -> list[Any]:
        return [
            path,
            f"{run['score']:.3f}",
            run["tasks"],
            run["failed"],
            *run["tokens"].values(),
            dollars(run["spent_usd"]),
        ]

    header = ["team", found["metric"], "rows", "no output", "tokens spent", "inherited", "cost"]
    print_table(header, map(row, paths, [found, found["against"]]))
    if found["abstained"] or found["precision"] is not None:
        rest = "" if found["precision"] is None else f" On the others, its precision is {found['precision']:.3f}."
        say(f"\nThe team abstained on {found['abstained']:,} of the rows, which count as missed.{rest}")
    if gain := found["gain"]:
        say(f"\nThe difference is {gain_in_words(gain)}.")
    say(f"\nNext:\n  inherit-mas show {found['run_id']}{flag}    each row's score")
