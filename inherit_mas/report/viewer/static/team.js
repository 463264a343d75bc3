// One team of a search: its edit, its agents, and the rows that it won or lost against its parent.

const FATES = {
  validated: "It ran on every validation row.",
  raced_out: "It was stopped early, because it had little chance of beating the leader.",
  rejected: "It did worse than its parent on the training rows that the editor saw, so it was never validated.",
  failed: "The meta-model gave no valid team, so nothing ran.",
  unfinished: "The search has not finished with it.",
};
const SPLITS = { val: "validation", test: "test", train: "training" };

const against = ({ metric, parent_metric: theirs }) => (theirs == null || metric === theirs ? null : metric > theirs ? "won" : "lost");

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
    h("article.panel.flush.card",
      h("p.explanation", FATES[team.status]),
      (parent || team.error) && h("div.cause",
        labelled("Edit", team.error && finding("error", team.error), team.rationale && said("Reason", team.rationale), parent && change && diff(change))),
      h("div.effect",
        change && graph(change, (item) => target(item.state === "dropped" ? before : own, { node: item.node.id }, place)),
        h("div.outcome",
          change && labelled("Instructions", team.workflow.nodes.map((node) => h("p", h("b", words(node.id)), " ", words(node.instruction)))),
          h("footer", callLinks(own, place))))),
    team.rows.length > 0 && teamRows(team, place));
}

function teamRows({ run_id: run, team_id: team, rows, parent, metric }, place) {
  const measure = metric === "judge" ? "Judge's score" : `Metric: ${metric}`;
  const has = (key) => rows.some((row) => row[key] != null);
  const tally = (result) => rows.filter((row) => row.split === "val" && against(row) === result).length;
  return filterable({
    title: "Rows",
    note: parent && `Against team ${parent.round}, it won ${count(tally("won"))} and lost ${count(tally("lost"))} of the validation rows. A row opens the nodes and calls of both.`,
    // The rows on which the two differ are what the reader came for.
    rows: rows.toSorted((a, b) => !against(a) - !against(b)),
    kinds: {
      ...(parent && { won: ["Won", (row) => against(row) === "won"], lost: ["Lost", (row) => against(row) === "lost"] }),
      wrong: [metric === "judge" ? "Under 1" : "Wrong", (row) => row.metric < 1],
    },
    columns: [
      taskColumn("Row", (row) => link({ run, team, task: row.task_id })),
      column("split", "Split", "quiet", (row) => SPLITS[row.split], { label: false }),
      parent && column("against", "Result", null, (row) => against(row) && badge(against(row)), { value: against, label: false }),
      textColumn("output", "Output", "none"),
      has("gold") && textColumn("gold", "Gold"),
      parent && textColumn("parent_output", "Parent's output"),
      numberColumn("metric", measure, fixed),
      parent && numberColumn("parent_metric", "Parent's", fixed),
      has("feedback") && textColumn("feedback", "Feedback"),
    ],
  }, place);
}
