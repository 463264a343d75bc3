// An open node, or the calls of the meta-model or the judge: why it ran, what it was asked, what it said.

const CALLERS = { meta: "Meta-model", judge: "Judge", tool: "Look ahead", embedding: "Embedding model" };
const ABSENCES = {
  removed: "That run was removed by gc, which kept only the call.",
  left_out: "That run is not in this report.",
  unknown: "That run is not in this store.",
};

/** Of some calls, those of a node or else those of the meta-model, the judge, or a look ahead for more to read. */
const callsOf = (calls, { node, role }) =>
  calls.filter((call) => (node == null ? call.node_id == null && call.role === role : call.node_id === node));

/** What opens a part {node} or {role} of a candidate: {href, current, tokens}. */
const target = (owner, part, place) => ({
  href: link({ ...place, node: null, role: null, candidate: owner.candidate_id, ...part }),
  current: place.candidate === owner.candidate_id && place.node === part.node && place.role === part.role,
  tokens: tokensOf(callsOf(owner.calls, part)),
});

/** A link for each caller that the graph does not show, so that every call can be reached. */
function callLinks(candidate, place) {
  const outside = candidate.calls.filter((call) => !candidate.nodes.some((run) => run.node_id === call.node_id));
  return [...Map.groupBy(outside, (call) => call.node_id ?? (call.role === "tool" ? CALLERS.tool : `${CALLERS[call.role]}'s call`))].map(([text, [{ node_id: node, role }]]) => {
    const { href, current, tokens } = target(candidate, node == null ? { role } : { node }, place);
    return h("span", h("a.opener", { href, "aria-current": current && "true" }, words(text)), h("span.quiet", ` ${count(tokens)} tokens`));
  });
}

const withInspector = (open, ...content) => h("div.lineage", { class: open && "inspecting" }, h("div.stack", content), open);

/** `page` is a task or a team, and `where` names the candidate. */
function inspector(page, candidate, place, where) {
  const node = candidate.workflow?.nodes.find((other) => other.id === place.node);
  const run = candidate.nodes.find((other) => other.node_id === place.node);
  const calls = callsOf(candidate.calls, place);
  const title = node || calls.length ? place.node ?? CALLERS[place.role] : "No such node";
  const hasPaid = calls.some((call) => !call.inherited);
  const value = (number) => parseExactly(page.values[number]);
  const firstAsked = calls.find((call) => !["tool", "embedding"].includes(call.role));
  const steps = [...calls, ...callsOf(candidate.refused, place)].toSorted((a, b) => a.step - b.step);

  return h("aside.inspector", { "aria-label": plain(title), "data-key": link({ candidate: place.candidate, node: place.node, role: place.role }), tabindex: -1 },
    h("header",
      h("h2", words(title)), h("span.quiet", where), calls.length > 0 && badge(hasPaid ? "ran" : "inherited"),
      h("a.button.close", { href: link({ ...place, candidate: null, node: null, role: null }), title: "Escape" }, "Close")),
    calls.length > 0 && labelled(hasPaid ? (run ? "Why it ran" : "Cost") : "Where it came from",
      run && !run.inherited && why(run), payers(page, calls), facts(costFacts(costOf(calls, page.run_id)))),
    run && !calls.length && h("p.text", run.summary),
    node && labelled("Instruction",
      run?.error && finding("error", run.error, "failed"),
      h("p.text", node.instruction),
      structure(Object.fromEntries([
        ...Object.keys(FIELDS).filter((field) => field !== "instruction" && field in node).map((field) => [FIELDS[field], spelled(node, field)]),
        ...(run?.verdict ? [["judged", run.verdict]] : []),
      ]))),
    steps.map((call) => (!call.role ? refusedSection(call) : call.role === "tool" ? toolSection(call, value) : call.role === "embedding" ? embeddingSection(call) : modelSection(call, value, call === firstAsked))));
}

const why = ({ summary, differences, earlier_error: error }) => [
  h("p.text", summary),
  error && finding("error", error, "before"),
  differences.map(({ part, before, after }) => {
    const [removed, inserted] = markWords(before, after).map((side) => [side].flat().map(foldedIfLong));
    return h("div.diff.whole", h("div.hunk", h("b", part)), diffLine("del", "before", before ? removed : "(nothing)"), diffLine("ins", "now", after ? inserted : "(nothing)"));
  }),
];

/** A long stretch that is the same on both sides would hide what differs, so its middle opens on a click. */
function foldedIfLong(piece) {
  const [, start, middle, end] = (typeof piece === "string" && piece.match(/^(.{80}\S{0,40})(.{250,}\s)(\S{0,40}.{80})$/su)) || [];
  return middle ? [start, h("details.same", h("summary", { "data-note": `${count(middle.length)} unchanged characters` }), middle), end] : piece;
}

/** Each place that paid for one of these calls: a link to it, or why there can be none. */
function payers(page, calls) {
  const placeOf = ({ run_id: run, task_id: task, candidate_id: candidate, node_id: node, role }) =>
    link({ run, ...(task ? { task } : { team: candidate }), candidate, ...(node == null ? { role } : { node }) });
  const places = [...Map.groupBy(calls.filter((call) => call.source), (call) => placeOf(call.source))];
  const paid = places.filter(([, own]) => tokensOf(own) > 0); // one that only called a tool paid nothing
  return (paid.length ? paid : places).map(([href, own]) => {
    const { run_id: run, task_id: task, candidate_id: id, node_id: node, role, at, absence } = own[0].source;
    const sibling = page.candidates?.find((other) => other.candidate_id === id);
    const where = sibling ? roundName(sibling) : [task && `task ${task}`, (!task || run !== page.run_id) && `run ${run}`].filter(Boolean).join(" of ");
    const some = plural(own.length, own.every((call) => call.role === "tool") ? "tool call" : "call");
    const what = paid.length === 1 && calls.every((call) => call.inherited) || own.length === calls.length ? "Inherited from " : `${some} inherited from `;
    const name = [words(node ?? CALLERS[role]), ` in ${where}`];
    if (!absence) return h("p", what, h("a", { href }, name));
    return h("p", what, name, `, which paid ${count(tokensOf(own))} tokens on ${moment(at)}. ${ABSENCES[absence]} Its request and reply are the ones below.`);
  });
}

const callSection = (title, state, ...content) => h("section.labelled.call", h("div.heading", h("h3", title), badge(state)), content);
const stateOf = (call) => (call.error ? "failed" : call.inherited ? "inherited" : "ran");
const toolRequest = (name, given) => h("p", h("code", h("b", words(name)), " ", words(given)));

const refusedSection = ({ name, arguments: given, error }) =>
  callSection("Tool call", "refused", toolRequest(name, given), finding("error", error.replace(/^Error: /, ""), "not run"));

const toolSection = (call, value) =>
  callSection("Tool call", stateOf(call), toolRequest(call.name, JSON.stringify(value(call.setup).arguments)), toolResult(value(call.reply)));

/** Its reply, a vector, is of no use to a reader. */
const embeddingSection = (call) =>
  callSection("Embedding", stateOf(call),
    facts([["model", call.name], ["in", count(call.prompt_tokens)], [call.inherited ? "saved" : "cost", dollars(call.cost_usd)]]),
    call.error && finding("error", call.error));

function modelSection(call, value, isFirst) {
  const reply = value(call.reply);
  // The system message is long and the same everywhere, so it starts folded.
  const messages = call.messages.map(value).map((message) => fold(message.role, verbatim(spoken(message)), message.role !== "system"));
  return callSection("Model call", stateOf(call),
    facts([
      ["model", call.name], ["in", count(call.prompt_tokens)], ["out", count(call.completion_tokens)],
      call.cached_tokens && ["cached", count(call.cached_tokens)], call.reasoning_tokens && ["reasoning", count(call.reasoning_tokens)],
      call.estimated && ["tokens", "estimated"],
      [call.inherited ? "saved" : "cost", dollars(call.cost_usd)], !call.inherited && ["time", `${call.seconds} s`],
    ]),
    call.error && finding("error", call.error),
    fold(`Request, ${plural(messages.length, "message")}`,
      h("div.messages", messages, fold("tools, schema and options", verbatim(JSON.stringify(value(call.setup), null, 2)))), isFirst),
    reply != null && [h("p.quiet", "Reply"), verbatim(spoken(reply))]);
}

const spoken = (message) =>
  [message.content, ...(message.tool_calls ?? []).map(({ function: f }) => `${f.name} ${f.arguments}`)].filter(Boolean).join("\n");
