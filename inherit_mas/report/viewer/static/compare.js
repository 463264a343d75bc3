// Chosen runs side by side: quality against tokens, with intervals.

/** A run's method, and its value of each setting in which the runs beside it differ. */
const runLabel = ({ method, differs }) => [h("b", words(method)), differs.map((text) => [" ", h("span.chip.text", text)])];

function compareView({ sets, chosen, groups: [group] }) {
  const method = "Means over tasks, with 95% bootstrap intervals. A run's tokens are what it would cost on an empty store.";
  return [
    h("header.title", h("h1", "Quality against tokens"), h("p.quiet", method)),
    sum(sets, (set) => set.runs.length) < 2
      ? h("p.empty", "A comparison needs two runs that have finished some of the same tasks.")
      : h("div.comparing",
        h("section.panel.chooser", sets.map((set) => runChoices(set, chosen))),
        !group ? h("p.empty", "Choose two runs or more. They are compared on the tasks that all have finished.")
          : group.problem ? h("p.notice", group.problem, " ", group.command && command(group.command)) : comparison(group)),
  ];
}

function runChoices({ title, tasks, runs, usual }, chosen) {
  const choose = (ids) => amend({ runs: ids.join(",") || "none" });
  const choice = (run) => {
    const isChosen = chosen.includes(run.run_id);
    // From the address, since a second click may come before the answer to the first.
    const onchange = ({ target: { checked } }) => {
      const others = (here().runs?.split(",") ?? chosen).filter((id) => id !== run.run_id && id !== "none");
      choose(checked ? [...others, run.run_id] : others);
    };
    return h("label.choice", h("input", { type: "checkbox", checked: isChosen && "", onchange }),
      h("span", runLabel(run), " ",
        run.finished < run.tasks && badge(run.status, `${run.status} at ${count(run.finished)} of ${count(run.tasks)}`),
        h("div.quiet.small", h("span.id", run.run_id), ` · ${moment(run.started_at)}`)));
  };
  return h("div.set",
    h("div.heading", h("h2", words(title), h("span.quiet", ` · ${plural(tasks, "task")}`)),
      usual.length > 1 && !same(usual, chosen) && h("button.button", { onclick: () => choose(usual) }, `Compare ${plural(usual.length, "run")}`)),
    runs.map(choice));
}

function comparison({ title, tasks, metric, arms, warnings, command: again }) {
  const rows = arms.map((arm, index) => ({ ...arm, label: index + 1 }));
  const estimate = (title, name, format) => ({
    title, class: "number",
    cell: ({ [name]: found }) => (found ? [format(found.mean), h("div.quiet.small", `${format(found.low)} to ${format(found.high)}`)] : "–"),
  });
  const names = [...new Set(rows.flatMap((row) => Object.keys(row.metrics)))];
  const marker = (row) => h("span.marker", row.label);
  return h("section.panel.comparison",
    h("h2", words(title), h("span.quiet", ` · ${plural(tasks, "task")}`)),
    warnings.map((warning) => h("p.notice", `${warning[0].toUpperCase()}${warning.slice(1)}.`)),
    rows[0].quality ? qualityAgainstTokens(rows, metric) : h("p.empty", "These tasks have no gold answers, so there is no quality to draw."),
    table([
      { title: "Run", label: false, class: "lead", cell: (row) => h("div.arm", marker(row), h("div", runLabel(row), h("div", runLink(row.run_id)))) },
      metric && estimate(`Metric: ${metric}`, "quality", fixed),
      metric && estimate("against 1", "quality_difference", signed(fixed)),
      estimate("Tokens a task", "tokens", whole),
      estimate("against 1", "tokens_difference", signed(whole)),
      numberColumn("usd", "Cost of 1,000 tasks", (usd) => dollars(usd && 1000 * usd)),
    ], rows, "stacked"),
    names.length > 1 && fold("Every metric", table([
      { title: "Metric", cell: (name) => name },
      ...rows.map((row) => ({ title: marker(row), class: "number", cell: (name) => fixed(row.metrics[name]) })),
    ], names)),
    h("p.quiet", "The same and more in a terminal: ", command(again)));
}

function qualityAgainstTokens(arms, metric) {
  const across = { name: "tokens a task", marks: ticks([0, ...arms.map((arm) => arm.tokens.high)]) };
  const up = { name: metric, marks: ticks([0, ...arms.flatMap(({ quality }) => [quality.low, quality.high])]) };
  return plot(across, up, { width: 820, height: 290 }, (x, y, fits) => [
    arms.map(({ tokens, quality }) => svg("path.interval", {
      d: `M${x(tokens.low)},${y(quality.mean)}H${x(tokens.high)}M${x(tokens.mean)},${y(quality.low)}V${y(quality.high)}`,
    })),
    markers(arms.map(({ label, run_id: run, method, differs, tokens, quality }) =>
      ({ at: [x(tokens.mean), y(quality.mean)], label, href: link({ run }), title: [method, ...differs].join(", ") })), fits),
  ]);
}
