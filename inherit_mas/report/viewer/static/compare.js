// Several runs on the same tasks: quality against tokens, with intervals.

function compareView({ groups }) {
  const method = "Means over tasks, with 95% bootstrap intervals. A run's tokens include what it inherited from other runs.";
  return [
    h("header.title", h("h1", "Quality against tokens"), h("p.quiet", method)),
    groups.length === 0 &&
      h("p.empty", "No two runs here have the same tasks. ", h("code", "inherit-mas compare --common"), " compares runs on those they share."),
    groups.map((group) => (group.problem ? h("p.notice", group.problem) : comparison(group))),
  ];
}

function comparison({ environment, tasks, metric, arms, warnings, runs }) {
  const rows = arms.map((arm, index) => ({ ...arm, label: index + 1 }));
  const signed = (format) => (n) => `${n > 0 ? "+" : ""}${format(n)}`;
  const whole = (n) => count(Math.round(n));
  const estimate = (title, name, format) => ({
    title, class: "number",
    cell: ({ [name]: found }) => (found ? [format(found.mean), h("div.quiet.range", `${format(found.low)} to ${format(found.high)}`)] : "–"),
  });
  const omitted = runs > arms.length ? [`only the latest ${arms.length} of ${runs} runs are shown`] : [];
  return h("section.panel.comparison",
    h("h2", environment, h("span.quiet", ` · ${plural(tasks, "task")}`)),
    [...omitted, ...warnings].map((warning) => h("p.notice", warning)),
    rows[0].quality ? qualityAgainstTokens(rows, metric) : h("p.empty", "These tasks have no gold answers, so there is no quality to draw."),
    table([
      { title: "", cell: (row) => h("span.marker", row.label) },
      { title: "Run", cell: ({ run_ids: [run] }) => h("a.id", { href: link({ run }) }, run) },
      { title: "Method", cell: (row) => [row.method, h("div.quiet.range", row.models.worker)] },
      estimate(metric ?? "Quality", "quality", fixed),
      estimate("against 1", "quality_difference", signed(fixed)),
      estimate("Tokens a task", "tokens", whole),
      estimate("against 1", "tokens_difference", signed(whole)),
      { title: "Cost a task", class: "number", cell: (row) => dollars(row.usd) },
    ], rows));
}
