// A run of `optimize`: whether it gained, what each team is worth for its cost, and the tree of teams.

const LANE_WIDTH = 14;
const SEARCH_PLOT = { width: 560, height: 260 };

/** Without gold answers, a search has the judge's score in place of a metric. */
const measureOf = (metric) => (metric === "judge" ? "judge's score" : metric);
const teamName = ({ round }) => (round == null ? "The next team" : `Team ${round}`);

function searchSections(page, place) {
  const { search, audit } = page;
  const { first, best, metric, rows, teams } = search;
  const validated = teams.filter((team) => team.status === "validated");
  const gain = (title, key, format, note) =>
    tile(search.status === "completed" ? title : `${title}, so far`, format(best?.[key]), [note, best?.[key] != null && best.round > 0 && `team 0: ${format(first[key])}`].filter(Boolean).join("; "));
  const winner = teams.find((team) => team.selected && team.status === "validated");
  return [
    h("section.panel.verdict", h("p", h("b", search.verdict)),
      winner && h("div.steps", h("a.button", { href: teamLink(search, winner) }, `Open team ${winner.round}`), downloadButton(winner))),
    overview(page, [
      gain(`Validation ${measureOf(metric)}`, "val", fixed, plural(rows.val, "row")),
      gain(`Test ${measureOf(metric)}`, "test", fixed, plural(rows.test, "row")),
      gain("Tokens a task", "tokens_per_task", whole),
      costTiles(audit),
    ]),
    validated.length > 0 && h("div.pair",
      panel("Quality against cost", qualityAgainstCost(search, validated),
        h("p.quiet.small", "The line joins the teams that no other beats on both. Only validated teams are drawn.")),
      panel("The best so far against tokens spent", progress(search, validated, audit.total.spent_tokens),
        h("p.quiet.small", "A team stands at what the run had spent when its validation ended."))),
    breakdown(search, place),
    teamTree(search),
    tokenPanel(audit, "model"),
  ];
}

const teamLink = ({ run_id: run }, { team_id: team }) => link({ run, team });

function downloadButton({ run_id: run, team_id: team, download, holds_rows: holdsRows }) {
  const onclick = () => load("team-file", { run, team }).then(({ name, text }) => save(name, text), complain);
  const title = download === "workflow" && "A validated team has a file once the search has ended, unless its examples were too large to keep.";
  return download && [
    h("button.button.primary", { onclick, title }, download === "team" ? "Download the team file" : "Download the workflow"),
    holdsRows && h("span.quiet.small.holds-rows", "The file holds training rows."),
  ];
}

const teamPoint = (search, team, at, isMarked) => ({
  at, href: teamLink(search, team), label: isMarked ? team.round : null, class: team.selected ? "best" : !isMarked && "beaten",
  title: `${teamName(team)}: ${fixed(team.val_metric)} at ${whole(team.tokens_per_task)} tokens a task`,
});
const qualityAxis = ({ metric }, teams) => ({ name: `validation ${measureOf(metric)}`, marks: ticks(teams.map((team) => team.val_metric)) });

function qualityAgainstCost(search, teams) {
  const inDollars = search.cost === "usd_per_task";
  const cost = (team) => team[search.cost] * (inDollars ? 1000 : 1);
  const across = { marks: ticks(teams.map(cost)), ...(inDollars ? { name: "dollars for 1,000 tasks", format: (n) => `$${Number.isInteger(n) || n < 0.1 ? brief(n) : n.toFixed(2)}` } : { name: "tokens a task" }) };
  const frontier = search.frontier.map((id) => teams.find((team) => team.team_id === id)).toReversed();
  return plot(across, qualityAxis(search, teams), SEARCH_PLOT, (x, y, fits) => {
    const at = (team) => [x(cost(team)), y(team.val_metric)];
    return [stairs(frontier.map(at)), markers(teams.map((team) => teamPoint(search, team, at(team), frontier.includes(team) || team.round === 0 || team.selected)), fits)];
  });
}

function progress(search, teams, spent) {
  const records = teams.filter((team, index) => team.selected || teams.slice(0, index).every((earlier) => earlier.val_metric < team.val_metric));
  return plot({ name: "tokens spent", marks: ticks([0, spent]) }, qualityAxis(search, teams), SEARCH_PLOT, (x, y, fits) => {
    const at = (team) => [x(team.spent_by_then ?? 0), y(team.val_metric)];
    return [
      stairs([...records.map(at), [x(spent), y(records.at(-1).val_metric)]]),
      markers(teams.map((team) => teamPoint(search, team, at(team), records.includes(team))), fits),
    ];
  });
}

/** The columns that a narrow screen has no room for. */
const inBrief = ({ won, lost, tokens_per_task: tokens, usd_per_task: usd, spent }) => [
  won != null && `won ${won}, lost ${lost}`, tokens != null && `${whole(tokens)} tokens a task`, usd > 0 && `${dollars(1000 * usd)} for 1,000 tasks`, `${count(spent)} tokens spent`,
].filter(Boolean).join(" · ");

function teamTree(search) {
  const { teams, frontier, embedding, cut_short: cutShort } = search;
  const rows = treeOrder(teams);
  const width = LANE_WIDTH * (1 + Math.max(0, ...rows.map((row) => row.lanes.length)));
  const standing = (team) => (team.status !== "validated" ? team.status : team.selected ? "best" : frontier.includes(team.team_id) ? "frontier" : "validated");
  return h("section.panel.flush.teams",
    h("div.toolbar", h("h2", "Teams"),
      h("p.quiet.note", "Each hangs from the team that it was edited from. Won and lost count validation rows against that team or, if there is none, the best before it.")),
    table([
      { title: "", class: "rail", cell: (row) => rail(row, width) },
      { title: "Team and edit", class: "edit", cell: (team) => [h("a", { href: teamLink(search, team) }, h("b", team.round), " ", words(team.change)), h("div.narrow.quiet.small", inBrief(team))] },
      { title: "Status", cell: (team) => badge(standing(team)) },
      numberColumn("val_metric", `Validation ${measureOf(search.metric)}`, fixed),
      numberColumn("val_rows", "Rows", count, { kind: "extra" }),
      { title: "Won, lost", class: "number extra", cell: ({ won, lost }) =>
        (won == null ? "–" : [h("span", { class: won ? "gain" : "quiet" }, `+${won}`), " ", h("span", { class: lost ? "loss" : "quiet" }, `−${lost}`)]) },
      numberColumn("tokens_per_task", "Tokens a task", whole, { kind: "extra" }),
      teams.some((team) => team.usd_per_task) && numberColumn("usd_per_task", "Cost of 1,000 tasks", (usd) => (usd == null ? "–" : dollars(1000 * usd)), { kind: "extra" }),
      numberColumn("spent", "Tokens spent on it", count, { kind: "extra" }),
    ], rows),
    embedding && h("p.quiet.small-print.embedding", `${count(embedding.spent)} more tokens were spent on embedding rows and documents for all teams.`),
    cutShort && h("p.quiet.small-print", h("span", `${count(cutShort.spent)} more tokens were spent on rows that no team has finished: `,
      cutShort.rows.map((task, index) => [index > 0 && ", ", h("a.id", { href: link({ run: search.run_id, task }) }, task)]))));
}

/**
 * The teams, each after its parent. The child with the most descendants comes last and stays in its parent's lane, so a
 * long line of gains does not march off to the right. `lanes` says which lanes to a team's left go on below it.
 */
function treeOrder(teams) {
  const children = Map.groupBy(teams, (team) => team.parent_id ?? null);
  const childrenOf = (team) => children.get(team.team_id) ?? [];
  const size = (team) => 1 + sum(childrenOf(team), size);
  const walk = (team, lanes, joint) => {
    const heir = childrenOf(team).filter((child) => childrenOf(child).length).toSorted((a, b) => size(a) - size(b)).at(-1);
    const sides = childrenOf(team).filter((child) => child !== heir);
    return [
      { ...team, lanes, joint, isParent: childrenOf(team).length > 0 },
      ...sides.flatMap((child, index) => walk(child, [...lanes, Boolean(heir) || index < sides.length - 1], "side")),
      ...(heir ? walk(heir, lanes, "top") : []),
    ];
  };
  return (children.get(null) ?? []).flatMap((root) => walk(root, [], null));
}

/** One row's piece of the tree. */
function rail({ lanes, joint, isParent, status }, width) {
  const [x, own] = [(lane) => (lane + 0.5) * LANE_WIDTH, lanes.length];
  const line = (from, to, y1, y2) => svg("line", { x1: x(from), x2: x(to), y1: `${y1}%`, y2: `${y2}%` });
  return h("div", { style: `width: ${width}px` }, svg("svg", { width, "aria-hidden": "true" },
    lanes.map((goesOn, lane) => goesOn && line(lane, lane, 0, 100)),
    joint === "side" && [line(own - 1, own - 1, 0, 50), line(own - 1, own, 50, 50)],
    joint === "top" && line(own, own, 0, 50),
    isParent && line(own, own, 50, 100),
    svg("circle", { class: status === "validated" && "solid", cx: x(own), cy: "50%", r: 3.5 })));
}
