// One team of a search: its edit, its agents, and the rows that it won or lost against its rival.

const FATES = {
  validated: "It ran on every validation row.",
  raced_out: "It was stopped early, because it had little chance of beating the leader.",
  rejected: "It did worse than its parent on the training rows that the editor saw, so it was never validated.",
  failed: "The meta-model gave no valid team, so nothing ran.",
  unfinished: "The search has not finished with it.",
};
const SPLITS = { val: "validation", test: "test", train: "training" };

/** Only validation rows are won or lost, since teams are ranked by those alone. */
const against = ({ split, metric, rival_metric: theirs }) => (split !== "val" || theirs == null || metric === theirs ? null : metric > theirs ? "won" : "lost");

function teamView(team, place) {
  const { parent, metric } = team;
  // To the graph and the inspector it is a candidate that has not run.
  const own = { ...team, candidate_id: team.team_id, nodes: [], refused: [] };
  const before = parent && { ...parent, candidate_id: parent.team_id, nodes: [], calls: [], refused: [] };
  const open = [own, before].find((owner) => owner && owner.candidate_id === place.candidate);
  const change = team.workflow && changeOf(own, before, parent ? "kept" : "added");
  return withInspector(open && inspector(team, open, place, teamName(open).toLowerCase()),
    h("header.title",
      h("h1", `${teamName(team)}: `, words(team.change)),
      h("div.steps", parent && h("a.button", { href: teamLink(team, parent) }, `Parent: team ${parent.round}`), downloadButton(team)),
      h("div.under", badge(team.selected && team.status === "validated" ? "best" : team.status), facts([
        team.val_metric != null && [`validation ${measureOf(metric)}`, fixed(team.val_metric)],
        team.val_metric != null && parent?.val_metric != null && ["its parent's", fixed(parent.val_metric)],
        team.tokens_per_task != null && ["tokens a task", whole(team.tokens_per_task)],
        team.usd_per_task > 0 && ["cost of 1,000 tasks", dollars(1000 * team.usd_per_task)],
      ]))),
    // Rows that were asked for by their labels come first.
    place.gold && teamRows(team, place),
    h("article.panel.flush.card",
      h("p.explanation", FATES[team.status]),
      (parent || team.error) && h("div.cause",
        labelled("Edit", team.error && finding("error", team.error), team.rationale && said("Reason", team.rationale), parent && change && diff(change))),
      h("div.effect",
        change && graph(change, (item) => target(item.state === "dropped" ? before : own, { node: item.node.id }, place)),
        h("div.outcome",
          change && labelled("Instructions", team.workflow.nodes.map((node) => h("p", h("b", words(node.id)), " ", words(node.instruction)))),
          h("footer", callLinks(own, place))))),
    !place.gold && team.rows.length > 0 && teamRows(team, place));
}

function teamRows({ run_id: run, team_id: team, rows: all, rival, won, lost, metric }, place) {
  const measure = { judge: "Judge's score", macro_f1: "Metric: em" }[metric] ?? `Metric: ${metric}`;
  // The tables of labels lead here, with a gold label and perhaps the output that it was confused with.
  const wanted = [place.gold, place.given].filter(Boolean);
  const rows = all.filter((row) => wanted.every((label, side) => row.split !== "train" && JSON.stringify(row.labels[side]) === label));
  const has = (key) => rows.some((row) => row[key] != null);
  return filterable({
    title: "Rows",
    note: wanted.length > 0
      ? [words(`The held-out rows whose gold is ${wanted.join(" and whose output is ")}. `), h("a", { href: link({ run, team }) }, "Show every row")]
      : won != null && `Against team ${rival.round}, it won ${count(won)} and lost ${count(lost)} of the validation rows. A row opens the nodes and calls of both.`,
    // The rows on which the two differ are what the reader came for.
    rows: rows.toSorted((a, b) => !against(a) - !against(b)),
    kinds: {
      ...(rival && { won: ["Won", (row) => against(row) === "won"], lost: ["Lost", (row) => against(row) === "lost"] }),
      wrong: [metric === "judge" ? "Under 1" : "Wrong", (row) => row.metric < 1 && !row.abstained],
      ...(rows.some((row) => row.abstained) && { abstained: ["Abstained", (row) => row.abstained] }),
    },
    columns: [
      taskColumn("Row", (row) => link({ run, team, task: row.task_id })),
      column("split", "Split", "quiet", (row) => SPLITS[row.split], { value: (row) => SPLITS[row.split], label: false }),
      rival && column("against", "Result", null, (row) => against(row) && badge(against(row)), { value: against, label: false }),
      column("output", "Output", "preview", (row) => [row.abstained && badge("abstained"), preview(row.output, "none")], { text: (row) => row.abstained && "abstained" }),
      has("gold") && textColumn("gold", "Gold"),
      rival && textColumn("rival_output", `Team ${rival.round}'s output`),
      has("confidence") && numberColumn("confidence", "Confidence", (n) => fixed(n, 2)),
      numberColumn("metric", measure, fixed),
      rival && numberColumn("rival_metric", `Team ${rival.round}'s`, fixed),
      has("feedback") && textColumn("feedback", "Feedback"),
    ],
  }, place);
}
