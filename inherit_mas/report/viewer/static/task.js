// One task: its candidates in order, each with the critique and the edit that made it.

const ORIGINS = { synthesis: "First workflow", restart: "Fresh start", fallback: "Minimal workflow", given: "Given workflow",
  designer: "Designed workflow", review: "Revised in review" };
const tokensOf = (calls) => sum(calls, (call) => call.prompt_tokens + call.completion_tokens);
const costOf = ({ calls }) => ({
  spent: tokensOf(calls.filter((call) => !call.inherited)),
  inherited: tokensOf(calls.filter((call) => call.inherited)),
});

/** A node's calls, or those of the meta-model or the judge. */
const callsOf = (candidate, { node, role }) =>
  candidate.calls.filter((call) => (node == null ? call.node_id == null && call.role === role : call.node_id === node));

function taskView(task, place) {
  const open = task.candidates.find((candidate) => candidate.candidate_id === place.candidate);
  const step = (id, text) => id != null && h("a.button", { href: link({ run: task.run_id, task: id }) }, text);
  const total = (kind) => count(sum(task.candidates, (candidate) => costOf(candidate)[kind]));
  const metrics = Object.entries(task.metrics ?? {}).filter(([name]) => !name.endsWith(":weight")).slice(0, 4).map(([name, value]) => [name, fixed(value)]);
  return h("div.lineage", { class: open && "inspecting" },
    h("div",
      h("header.title",
        h("h1.text", { tabindex: 0, class: task.task.length > 200 && "long" }, task.task),
        h("nav.steps", { "aria-label": "Tasks" }, step(task.previous, "Previous"), step(task.next, "Next")),
        h("div.under", badge(task.status), facts([...metrics, ["tokens spent", total("spent")], ["inherited", total("inherited")]]))),
      task.error && h("p.notice", task.error),
      task.candidates.length
        ? h("ol.candidates", task.candidates.map((candidate) => candidateCard(task, candidate, place)))
        : h("p.empty", "No candidate has been judged yet.")),
    open && inspector(task, open, place));
}

function candidateCard(task, candidate, place) {
  const parent = task.candidates.find((other) => other.candidate_id === candidate.parent_id);
  const change = candidate.workflow && changeOf(candidate, parent);
  const target = (owner, part) => ({
    href: link({ run: task.run_id, task: task.task_id, candidate: owner.candidate_id, ...part }),
    current: owner === candidate && place.candidate === owner.candidate_id && place.node === part.node && place.role === part.role,
    tokens: tokensOf(callsOf(owner, part)),
  });
  const callLink = (part, text) => {
    const { href, current } = target(candidate, part);
    return callsOf(candidate, part).length > 0 && h("a", { href, "aria-current": current && "true" }, text);
  };
  // An environment may run agents of its own before the team.
  const outsiders = new Set(candidate.calls.map((call) => call.node_id).filter((id) => id && !candidate.nodes.some((run) => run.node_id === id)));
  const hasChild = task.candidates.some((other) => other.parent_id === candidate.candidate_id);
  const gain = candidate.score != null && parent?.score != null ? candidate.score - parent.score : 0;
  const [metric, truth] = headline(candidate.metrics);
  const { spent, inherited } = costOf(candidate);
  const most = Math.max(...task.candidates.map((other) => tokensOf(other.calls)));

  return h("li.candidate", { class: candidate.selected && "chosen" },
    h("span.round", { "aria-hidden": "true" }, candidate.round),
    h("article.panel.flush", { "aria-label": `Round ${candidate.round}` },
      h("header",
        h("h2", candidate.steps || (ORIGINS[candidate.origin] ?? candidate.origin)),
        parent && h("span.quiet", `from round ${parent.round}`),
        candidate.selected && badge("returned"),
        candidate.status !== "completed" ? badge(candidate.status) : !candidate.valid && badge("invalid"),
        h("span.figures",
          h("span.cost.quiet", tokenBar(spent, inherited, most), `${count(spent)} spent · ${count(inherited)} inherited`),
          h("span.score", candidate.score == null ? h("span.quiet", "unscored") : [h("span.quiet", "score"), h("b", score(candidate.score))],
            gain !== 0 && h("span", { class: gain > 0 ? "gain" : "loss" }, `${gain > 0 ? "+" : "−"}${score(Math.abs(gain))}`)))),
      parent && h("div.cause",
        parent.status !== "draft" && critique(parent, `Critique of round ${parent.round}`),
        labelled("Edit", candidate.rationale && h("p.text.prose", h("b", "Reason "), candidate.rationale), change ? diff(change) : h("p.quiet", "None was made."))),
      h("div.effect",
        // A dropped node last ran in the parent, so that is where it opens.
        change && graph(change, (item) => target(item.state === "dropped" ? parent : candidate, { node: item.node.id })),
        h("div.outcome",
          outcome(candidate, !hasChild),
          h("footer",
            [...outsiders].map((node) => callLink({ node }, node)),
            callLink({ role: "meta" }, "Meta-model's call"), callLink({ role: "judge" }, "Judge's call"),
            metric && h("span.quiet", `${metric} ${fixed(truth)}`),
            h("span.id.quiet", candidate.candidate_id.slice(0, 8)))))));
}

/** A critique stands beside the edit that it led to, so here only if it led to none. */
function outcome(candidate, withCritique) {
  const findings = [...candidate.findings, ...(candidate.error ? [{ severity: "error", message: candidate.error }] : [])];
  return h("div.columns",
    candidate.output != null && labelled("Output", h("div.prose", structure(parseExactly(candidate.output)))),
    candidate.changes && labelled("Would change", h("p.text.prose", candidate.changes)),
    findings.length > 0 && labelled("Findings", h("div.prose",
      findings.map(({ severity, message }) => h("p.finding.text", { class: severity }, h("b", severity), " ", message)))),
    withCritique && candidate.critique && critique(candidate, "Critique"));
}

const critique = (candidate, title) =>
  labelled(title,
    h("p.text.prose", candidate.critique || h("span.quiet", "The judge gave none.")),
    candidate.defect && h("p.text.prose", h("b", "Defect "), candidate.defect));
