// The list of runs, and one run.

const PAGE_ROWS = 100;
const headline = (metrics) => Object.entries(metrics ?? {})[0] ?? [];

function runsView({ runs }) {
  if (!runs.length) return h("p.empty", "No runs yet. Start one with ", h("code", "inherit-mas run example"), " and it appears here.");
  const quality = ([name, value]) => [name && h("span.quiet", `${name} `), fixed(value)];
  return [
    h("header.title", h("h1", "Runs")),
    h("section.panel.flush", table([
      { title: "Run", cell: (run) => h("a.id", { href: link({ run: run.run_id }) }, run.run_id) },
      { title: "Environment", cell: (run) => run.environment },
      { title: "Method", cell: (run) => run.method },
      { title: "Model", cell: (run) => run.model },
      { title: "Status", cell: (run) => badge(run.status) },
      { title: "Tasks", class: "number", cell: (run) => `${count(run.completed)} / ${count(run.tasks)}` },
      { title: "Metric", class: "number", cell: (run) => quality(headline(run.metrics)) },
      { title: "Spent", class: "number", cell: (run) => count(run.tokens.spent) },
      { title: "Inherited", class: "number", cell: (run) => count(run.tokens.inherited) },
      { title: "Cost", class: "number", cell: (run) => dollars(run.spent_usd) },
      { title: "Started", class: "quiet number", cell: (run) => moment(run.started_at) },
    ], runs)),
  ];
}

function runView({ run, settings, audit, rounds, tasks }, place) {
  const [metric, mean] = headline(run.metrics);
  const { spent, inherited } = run.tokens;
  const others = Object.entries(run.metrics).slice(1).map(([name, value]) => [name, fixed(value)]);
  const saved = audit.total.saved_usd;
  return [
    h("header.title",
      h("h1", run.environment, h("span.quiet", ` · ${run.method}`)), badge(run.status),
      h("p.quiet", `${run.model} · started ${moment(run.started_at)}`)),
    run.message && h("p.notice", run.message),
    h("section.panel.flush",
      h("dl.tiles",
        tile(metric ?? "Metric", fixed(mean), metric ? "mean over finished tasks" : "nothing is scored"),
        tile("Tasks completed", `${count(run.completed)} / ${count(run.tasks)}`, `${count(run.failed)} failed`),
        tile("Tokens spent", count(spent), plural(audit.total.paid_calls, "call")),
        tile("Tokens inherited", count(inherited), `${percent(inherited, spent + inherited)} of all tokens`),
        tile("Cost", dollars(run.spent_usd), saved == null ? "savings unknown" : `${dollars(saved)} saved`)),
      h("div.small-print",
        others.length > 0 && facts(others),
        audit.notes.map((note) => h("p.quiet", note)),
        fold("Settings", structure(parseExactly(settings))))),
    h("div.pair",
      panel("Judge's score by round", rounds.some((row) => row.score != null) ? scoreByRound(rounds, metric) : h("p.empty", "Nothing has been judged.")),
      panel("Tokens, spent against inherited", tokensBy("role", audit.by_role), tokensBy("round", audit.by_round))),
    taskTable(tasks, metric, place),
  ];
}

function taskTable(tasks, metric, place) {
  const { filter = "", sort = "position", order = "ascending", rows = PAGE_ROWS } = place;
  const words = filter.toLowerCase().split(/\s+/);
  const matching = tasks.filter((task) => {
    const text = `${task.task_id} ${task.task} ${task.status} ${task.error ?? ""}`.toLowerCase();
    return words.every((word) => text.includes(word));
  });
  const collator = new Intl.Collator("en", { numeric: true });
  const rising = (a, b) => (typeof a === "string" ? collator.compare(a, b) : a - b);
  const sign = order === "ascending" ? 1 : -1;
  // Tasks without a value come last either way.
  matching.sort(({ [sort]: a }, { [sort]: b }) => (a == null) - (b == null) || (a == null ? 0 : sign * rising(a, b)));

  const column = (key, title, kind, cell) => {
    const onclick = () => amend({ sort: key, order: sort === key && sign > 0 ? "descending" : "ascending" });
    return { title: h("button.sort", { onclick }, title), class: kind, sorted: sort === key && order, cell };
  };
  const columns = [
    column("position", "#", "quiet number", (task) => task.position + 1),
    column("task_id", "Task", "wide", (task) =>
      h("a.task", { href: link({ run: place.run, task: task.task_id }) }, h("span.id", task.task_id), h("span", shorten(task.task, 240)))),
    column("status", "Status", null, (task) => badge(task.status)),
    column("rounds", "Rounds", null, sparks),
    column("score", "Score", "number", (task) => score(task.score)),
    metric && column("metric", metric, "number", (task) => fixed(task.metric)),
    column("spent", "Spent", "number", (task) => count(task.spent)),
    column("inherited", "Inherited", "number", (task) => count(task.inherited)),
  ];
  const oninput = (event) => amend({ filter: event.target.value, rows: null });
  return h("section.panel.flush.tasks",
    h("div.toolbar",
      h("h2", "Tasks"),
      h("span.quiet", { role: "status" }, filter ? `${count(matching.length)} of ${count(tasks.length)}` : count(tasks.length)),
      h("input", { type: "search", placeholder: "Filter by id, text or status", "aria-label": "Filter tasks", value: filter, oninput })),
    table(columns.filter(Boolean), matching.slice(0, +rows)),
    matching.length > rows &&
      h("button.more", { onclick: () => amend({ rows: rows * 4 }) }, `Show more (${count(matching.length - rows)} left)`));
}

/** A bar for each candidate's score. The returned one is solid. */
function sparks({ scores, returned }) {
  const label = `Scores: ${scores.map(score).join(", ")}`;
  return h("span.sparks", { role: "img", "aria-label": label, title: label },
    scores.map((value, round) => h("span", { class: round === returned && "solid", style: `height: ${2 + (value ?? 0) * 0.14}px` })));
}
