// A search's best team, taken apart: by stage, by threshold, by field and by label.

const FIRST_ROWS = 10;
/** A label breaks after an underscore, if it has to. */
const labelText = (text) => h("span.text", shorten(text, 120).split(/(?<=_)/).map((piece) => [piece, h("wbr")]));
const shareCell = (share) =>
  (share == null ? "–" : [percent(share, 1), h("span.bar", { "aria-hidden": "true" }, h("span.spent", { style: `width: ${100 * share}%` }))]);

function breakdown(search, place) {
  const { stages, curve, confusions, labels, fields } = search;
  const rowsOf = (gold, given) => link({ run: search.run_id, team: search.best.team_id, gold: JSON.stringify(gold), given: JSON.stringify(given) });
  const bySplit = [numberColumn("val", "Validation", fixed), numberColumn("test", "Test", fixed)];
  /** The first rows of a table, until the reader asks for all. */
  const listing = (name, title, note, columns, rows) => rows.length > 0 && h("section.panel", { class: name },
    h("h2", title), h("p.quiet.small", note),
    table(columns, place[name] ? rows : rows.slice(0, FIRST_ROWS)),
    rows.length > FIRST_ROWS && h("button.more", { onclick: () => amend({ [name]: place[name] ? null : "all" }) }, place[name] ? "Show fewer" : `Show all ${count(rows.length)}`));
  const panels = [
    stages.length > 0 && stagePanel(search),
    curve && curvePanel(search),
    listing("confusions", "Confused labels", "The best team's wrong answers on the validation and test rows, the commonest first.", [
      { title: "Gold", class: "label", cell: (row) => labelText(row.gold) },
      { title: "Output", class: "label", cell: (row) => labelText(row.output) },
      { title: "Rows", class: "number", cell: (row) => h("a", { href: rowsOf(row.gold, row.output) }, plural(row.rows, "row")) },
    ], confusions),
    listing("labels", "By label", "The best team's metric on the rows of each gold label, the weakest first.", [
      { title: "Gold", class: "label", cell: (row) => h("a", { href: rowsOf(row.label) }, labelText(row.label)) },
      numberColumn("rows", "Rows", count, { value: (row) => row.val_rows + row.test_rows }), ...bySplit,
    ], labels),
    listing("fields", "By field", "How often the best team gets each field right, the weakest first.",
      [{ title: "Field", class: "label", cell: (row) => words(row.field) }, ...bySplit], fields),
  ].filter(Boolean);
  return panels.length > 0 && h("div.pair", panels);
}

const stagePanel = ({ stages, abstained, precision, best }) =>
  h("section.panel.stages", h("h2", "Stages"),
    h("p.quiet.small", `On the ${best.test == null ? "validation" : "test"} rows. A stage answers where its confidence reaches its threshold, and passes on the rest.`),
    table([
      { title: "Stage", class: "label", cell: (stage) => [words(stage.model ?? stage.node), stage.threshold > 0 && h("div.quiet.small", `threshold ${fixed(stage.threshold)}`)] },
      numberColumn("share", "Share of rows", shareCell),
      numberColumn("cost_share", "Share of cost", shareCell),
      numberColumn("metric", "Right", fixed),
      numberColumn("tokens_per_task", "Tokens a task", whole, { kind: "extra" }),
    ], stages),
    abstained != null && h("p.abstained", `It abstains on ${percent(abstained, 1)} of the rows, and the precision of the rest is ${fixed(precision)}.`));

function curvePanel({ curve: { points, chosen }, min_precision: wanted }) {
  const across = { name: "coverage: the share of rows answered", marks: [0, 0.25, 0.5, 0.75, 1], format: (share) => percent(share, 1) };
  const up = { name: "precision", marks: ticks([...points.map((point) => point.precision), wanted ?? 1, 1]) };
  const chart = plot(across, up, SEARCH_PLOT, (x, y) => [
    wanted && svg("path.wanted", { d: `M${x(0)},${y(wanted)}H${x(1)}` }),
    svg("g.series", svg("polyline", { points: points.map((point) => [x(point.coverage), y(point.precision)]).join(" ") })),
    svg("g.series.best", svg("path", { d: `M${x(chosen.coverage)},${y(chosen.precision)}V${y(up.marks[0])}` }), svg("circle", { cx: x(chosen.coverage), cy: y(chosen.precision), r: 4.5 })),
  ]);
  return h("section.panel.curve", h("h2", "Precision against coverage"), chart,
    h("p.small", h("span.key.best", `The chosen threshold, ${fixed(chosen.threshold)}, answers ${percent(chosen.coverage, 1)} of the validation rows with a precision of ${fixed(chosen.precision)}.`),
      wanted && ` The dashed line is the ${wanted} that was asked for.`));
}
