from experiments.study_plan import Study, plan
from inherit_mas.app.job import Job
from inherit_store import Store


def test_a_study_finds_a_run_stored_with_every_environments_options(cli, monkeypatch):
    def with_empty_options(job, stored_settings=Job.stored_settings):
        settings = stored_settings(job)
        settings["origin"]["source"] |= {"corpus": None, "domains": [], "arm": None}
        return settings

    with monkeypatch.context() as patch:
        patch.setattr(Job, "stored_settings", with_empty_options)
        run = cli.run("--budget-tokens", 0, status=3)
    stored = cli.sql("FROM runs")[0]["settings"]
    same = {name: stored[name] for name in ("model", "api_base", "candidates", "stop_at", "budget_tokens")}
    study = Study(title="Old", settings=same, environments=[{"name": "example", "limit": 1}], arms={"team": {}})
    (cell,) = plan(study, {})
    with Store("inherit.duckdb") as store:
        assert cell.run_id(store) == run["run_id"]
