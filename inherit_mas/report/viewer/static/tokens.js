// What calls cost. Tokens are spent, inherited within the run, or inherited from earlier runs.

const TOKEN_KINDS = { spent: "spent", within: "inherited in this run", earlier: "from earlier runs" };
const tokensOf = (calls) => sum(calls, (call) => call.prompt_tokens + call.completion_tokens);
const allTokens = ({ spent, within, earlier }) => spent + within + earlier;

/** The costs {spent, within, earlier, usd} of some of a run's calls. */
function costOf(calls, run) {
  const paid = calls.filter((call) => !call.inherited && call.role !== "tool");
  const within = tokensOf(calls.filter((call) => call.source?.run_id === run));
  const usd = paid.some((call) => call.cost_usd == null) ? null : sum(paid, (call) => call.cost_usd);
  return { spent: tokensOf(paid), within, earlier: tokensOf(calls) - tokensOf(paid) - within, usd };
}

/** The same from a row of the audit. */
const auditedCost = (row) =>
  ({ spent: row.spent_tokens, within: row.inherited_within_run, earlier: row.inherited_from_earlier_runs, usd: row.spent_usd });

const costFacts = (cost) => [
  ["tokens spent", count(cost.spent)], [TOKEN_KINDS.within, count(cost.within)], [TOKEN_KINDS.earlier, count(cost.earlier)],
  ["cost", dollars(cost.usd)],
];

/** Columns for rows that have those costs. Dollars are left out where no price is known. */
const costColumns = (rows) => [
  numberColumn("spent", "Tokens spent", count),
  rows.some((row) => row.usd > 0) && numberColumn("usd", "Cost", dollars),
  numberColumn("within", "Inherited in the run", count, { kind: "extra" }),
  numberColumn("earlier", "From earlier runs", count, { kind: "extra" }),
];

/** Spent is solid and inherited is hatched, on a scale of `most`. */
const tokenBar = (cost, most) =>
  h("span.bar", { "aria-hidden": "true" },
    Object.keys(TOKEN_KINDS).map((kind) => h("span", { class: kind, style: `width: ${(100 * cost[kind]) / (most || 1)}%` })));

function costTiles({ total }) {
  const cost = auditedCost(total);
  const share = (kind) => `${percent(cost[kind], allTokens(cost))} of all tokens`;
  return [
    tile("Tokens spent", count(cost.spent), plural(total.paid_calls, "call")),
    tile("Inherited in this run", count(cost.within), share("within")),
    tile("From earlier runs", count(cost.earlier), share("earlier")),
    tile("Cost", dollars(cost.usd), total.saved_usd == null ? "savings unknown" : `${dollars(total.saved_usd)} saved`),
  ];
}

/** The audit's rows by role, and by `other` if they differ in that. */
function tokenPanel(audit, other) {
  const keys = audit[`by_${other}`].length > 1 ? ["role", other] : ["role"];
  const grouped = (key) => {
    const rows = audit[`by_${key}`].map((row) => ({ name: row[key], ...auditedCost(row) }));
    const most = Math.max(...rows.map(allTokens));
    return table([
      { title: key[0].toUpperCase() + key.slice(1), class: "first", cell: (row) => row.name },
      { title: "", class: "wide extra", cell: (row) => tokenBar(row, most) },
      ...Object.entries(TOKEN_KINDS).map(([kind, title]) => numberColumn(kind, h("span.key", { class: kind }, title), count)),
      audit.total.spent_usd > 0 && numberColumn("usd", "cost", dollars),
    ], rows, "tokens");
  };
  return panel("Where the tokens went", audit.by_role.length ? keys.map(grouped) : h("p.empty", "No call has been made."));
}
