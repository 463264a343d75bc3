// An open node, or the calls of the meta-model or the judge: why it ran, what it was asked, what it said.

const CALLERS = { meta: "Meta-model", judge: "Judge" };

function inspector(task, candidate, place) {
  const node = candidate.workflow?.nodes.find((other) => other.id === place.node);
  const run = candidate.nodes.find((other) => other.node_id === place.node);
  const calls = callsOf(candidate, place);
  const title = node || calls.length ? place.node ?? CALLERS[place.role] : "No such node";
  const paid = calls.filter((call) => !call.inherited);
  const usd = paid.some((call) => call.cost_usd == null) ? null : sum(paid, (call) => call.cost_usd);
  const value = (number) => parseExactly(task.values[number]);
  const firstAsked = calls.find((call) => call.role !== "tool");

  return h("aside.inspector", { "aria-label": plain(title), "data-key": link(place), tabindex: -1 },
    h("header",
      h("h2", title), h("span.quiet", `round ${candidate.round}`), calls.length > 0 && badge(paid.length ? "ran" : "inherited"),
      h("a.button.close", { href: link({ run: task.run_id, task: task.task_id }), title: "Escape" }, "Close")),
    labelled(paid.length ? (run ? "Why it ran" : "Cost") : "Where it came from",
      run && !run.inherited && why(run),
      payers(task, calls),
      facts([["tokens spent", count(tokensOf(paid))], ["inherited", count(tokensOf(calls) - tokensOf(paid))], ["cost", dollars(usd)]])),
    node && labelled("Instruction",
      h("p.text.prose", node.instruction),
      structure({ role: node.role, reads: node.inputs.join(", ") || [], tools: node.tools.join(", ") || [], verdict: run?.verdict ?? [] }),
      run?.error && h("p.finding.error.text", h("b", "failed"), " ", run.error)),
    calls.map((call) => callSection(call, value, call === firstAsked)));
}

const why = ({ summary, differences, earlier_error: error }) => [
  h("p.text", summary),
  error && h("p.finding.error.text", error),
  differences.length > 0 && h("div.diff", { tabindex: 0 }, differences.map(({ part, diff: lines }) => [
    h("div.hunk.quiet", part),
    lines.map((line) => {
      const [kind, sign] = { "+": ["ins", "+"], "-": ["del", "−"] }[line[0]] ?? [];
      return h("div.line.bare", { class: kind }, h("span.sign", sign), h("span.text", kind ? line.slice(2) : line));
    }),
  ])),
];

/** A link to each place that paid for one of these calls. */
function payers(task, calls) {
  const links = new Map();
  for (const { source } of calls.filter((call) => call.source)) {
    const { run_id: run, task_id: id, candidate_id: candidate, node_id: node, role } = source;
    const round = task.candidates.find((other) => other.candidate_id === candidate)?.round;
    const where = round != null ? `round ${round}` : `task ${id}${run === task.run_id ? "" : ` of run ${run}`}`;
    links.set(link({ run, task: id, candidate, ...(node == null ? { role } : { node }) }), `${node ?? CALLERS[role]} in ${where}`);
  }
  const what = calls.every((call) => call.inherited) ? "Inherited from " : "Partly inherited from ";
  return links.size > 0 && h("p.text", what, [...links].map(([href, text], index) => [index > 0 && ", ", h("a", { href }, text)]));
}

function callSection(call, value, isFirst) {
  const [setup, reply] = [value(call.setup), value(call.reply)];
  const heading = (text) => h("div.heading", h("h3", text), badge(call.error ? "failed" : call.inherited ? "inherited" : "ran"));
  if (call.role === "tool") {
    return h("section.labelled.call", heading("Tool call"), h("p.text", h("code", h("b", call.name), ` ${JSON.stringify(setup.arguments)}`)), verbatim(reply));
  }
  const usage = [
    ["in", count(call.prompt_tokens)], ["out", count(call.completion_tokens)],
    call.cached_tokens && ["cached", count(call.cached_tokens)], call.reasoning_tokens && ["reasoning", count(call.reasoning_tokens)],
    call.estimated && ["tokens", "estimated"],
    [call.inherited ? "saved" : "cost", dollars(call.cost_usd)], !call.inherited && ["time", `${call.seconds} s`],
  ];
  // The system message is long and the same everywhere, so it starts folded.
  const messages = call.messages.map(value).map((message) => fold(message.role, verbatim(spoken(message)), message.role !== "system"));
  return h("section.labelled.call",
    heading("Model call"),
    facts([["model", call.name], ...usage.filter(Boolean)]),
    fold(`Request, ${plural(messages.length, "message")}`,
      h("div.messages", messages, fold("tools, schema and options", verbatim(JSON.stringify(setup, null, 2)))), isFirst),
    reply != null && [h("p.quiet", "Reply"), verbatim(spoken(reply))],
    call.error && h("p.finding.error.text", call.error));
}

const spoken = (message) =>
  [message.content, ...(message.tool_calls ?? []).map(({ function: f }) => `${f.name} ${f.arguments}`)].filter(Boolean).join("\n");
