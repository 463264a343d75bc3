// The list of runs, or how to start the first.

function runsView({ runs, start }, place) {
  if (!runs.length) return firstSteps(start);
  const quality = ([name, value]) => [name && h("span.quiet", `${name} `), fixed(value)];
  return [
    h("header.title", h("h1", "Runs")),
    h("section.panel.flush", sortable([
      column("run_id", "Run", null, (run) => runLink(run.run_id), { label: false }),
      column("title", "Environment", "name", (run) => words(run.title), { label: false }),
      column("method", "Method and model", "name", (run) => [words(run.method), h("div.quiet.small", run.model)], { label: false }),
      column("status", "Status", null, (run) => badge(run.status), { label: false }),
      column("tasks", "Tasks", "number", (run) => `${count(run.completed)} / ${count(run.tasks)}`),
      column("metric", "Metric", "number", (run) => quality(mainMetric(run.metrics)), { value: (run) => mainMetric(run.metrics)[1] }),
      ...costColumns(runs),
      column("started_at", "Started", "quiet number", (run) => moment(run.started_at)),
    ], runs, place)),
  ];
}

const firstSteps = (start) =>
  h("section.panel.first-steps",
    h("h1", "No runs yet"),
    h("p.quiet", "Start one in another terminal, in the same folder. This page shows it when it begins."),
    labelled("Try the example", command(start.example)),
    labelled("Evolve a team for each of your rows", command(start.tasks)),
    labelled("Find one team for all of them", command(start.optimize)));
