// One task: its output beside the gold answer, then its candidates, each with the critique and the edit that made it.

const ORIGINS = {
  synthesis: "First workflow", restart: "Fresh start", fallback: "Minimal workflow", given: "Given workflow",
  designer: "Designed workflow", review: "Revised in review", refinement: "No edit", stop: "Stopped", react: "One agent",
  free_edit: "Free edit", recall: "Recalled workflow",
};

function taskView(task, place) {
  // Calls that led to no candidate are shown as one that has nothing else.
  const unsaved = task.unsaved.map((own) => ({ ...own, nodes: [] }));
  const everything = [...task.candidates, ...unsaved];
  const open = everything.find((candidate) => candidate.candidate_id === place.candidate);
  // On a row of a search, one team is looked at beside its rival.
  const focus = place.team && task.candidates.find((candidate) => candidate.team_id === place.team);
  const listed = task.candidates.filter((c) => !focus || c === focus || c === open || c.team_id === focus.rival_team_id);
  const chosen = focus || task.candidates.find((candidate) => candidate.selected);
  const linkTo = (id) => link({ run: task.run_id, team: place.team, task: id });
  const at = lastListed.indexOf(linkTo(task.task_id));
  const step = (id, offset, text) => {
    const href = at < 0 ? id != null && linkTo(id) : lastListed[at + offset];
    return href ? h("a.button", { href }, text) : null;
  };
  const metrics = metricsOf(focus ? focus.metrics : task.metrics).map(([name, value]) => [name, fixed(value)]);

  return withInspector(open && inspector(task, open, place, roundName(open)),
    h("header.title",
      h("h1.text", { tabindex: 0, class: task.task.length > 200 && "long" }, task.task),
      h("nav.steps", { "aria-label": "Tasks" }, step(task.previous, -1, "Previous"), step(task.next, 1, "Next")),
      h("div.under",
        task.status in SPLITS ? h("span.quiet", `A ${SPLITS[task.status]} row`) : (!focus || focus.selected) && badge(task.outcome),
        facts(costFacts(costOf(everything.flatMap((candidate) => candidate.calls), task.run_id))))),
    task.error && h("p.notice.error.text", task.error),
    (chosen || task.gold != null) && h("section.panel.answer", { "aria-label": "Answer" },
      chosen && findings(chosen),
      chosen?.abstained && h("p", badge("abstained"), " The team was not sure enough, so it withheld this output, which scores 0."),
      h("div.columns",
        chosen && labelled(`Output of ${roundName(chosen)}`, chosen.output == null ? h("p.quiet", "There is none.") : answer(chosen.output)),
        task.gold != null && labelled("Gold answer", answer(task.gold))),
      chosen?.output != null && task.gold != null && mainMetric(chosen.metrics)[1] !== 1 && lookalikes(chosen.output, task.gold),
      h("div.columns.measures",
        metrics.length > 0 && labelled("Metrics, knowing the answer", facts(metrics)),
        (chosen?.score ?? chosen?.confidence) != null && labelled(`${chosen.score == null ? "Measured" : "The judge,"} blind to the answer`, facts([
          chosen.confidence != null && ["confidence", fixed(chosen.confidence, 2)], chosen.score != null && ["score", `${score(chosen.score)} of 100`],
        ]))),
      task.why_returned && h("p.why-returned", task.why_returned)),
    listed.length < task.candidates.length && h("p.quiet", "The tokens above are those of every team on this row. ",
      h("a", { href: link({ run: task.run_id, task: task.task_id }) }, `Show all ${plural(task.candidates.length, "team")}`)),
    everything.length
      ? h("ol.candidates",
        listed.map((candidate) => candidateCard(task, candidate, place, listed.length === 1 && candidate === chosen)),
        unsaved.map((own) => unsavedCard(task, own, place)))
      : h("p.empty", task.running ? "No call has been made yet." : "No call was made."));
}

const roundName = ({ round, origin }) => (round == null ? "unfinished" : `${origin === "team" ? "team" : "round"} ${round}`);

function card(task, candidate, label, { title, figures }, ...content) {
  const cost = costOf(candidate.calls, task.run_id);
  const most = Math.max(...[...task.candidates, ...task.unsaved].map((other) => tokensOf(other.calls)));
  const tokens = Object.entries(TOKEN_KINDS).filter(([kind]) => kind === "spent" || cost[kind]).map(([kind, name]) => `${count(cost[kind])} ${name}`);
  return h("li.candidate", { class: candidate.selected && "chosen" },
    h("span.round", { "aria-hidden": "true" }, candidate.round ?? "…"),
    h("article.panel.flush.card", { "aria-label": label },
      h("header", title,
        h("span.figures", h("span.cost.quiet", tokenBar(cost, most), [...tokens, cost.usd > 0 && dollars(cost.usd)].filter(Boolean).join(" · ")), figures)),
      content));
}

/** With `isShownAbove`, its output and findings are already at the top of the page. */
function candidateCard(task, candidate, place, isShownAbove) {
  const parent = task.candidates.find((other) => other.candidate_id === candidate.parent_id);
  const hasEnded = candidate.origin === "stop";
  const change = candidate.workflow && !hasEnded && changeOf(candidate, parent);
  const hasChild = !candidate.team_id && task.candidates.some((other) => other.parent_id === candidate.candidate_id);
  const gain = candidate.score != null && parent?.score != null ? candidate.score - parent.score : 0;
  const [metric, truth] = mainMetric(candidate.metrics);
  const name = words(candidate.steps || (ORIGINS[candidate.origin] ?? candidate.origin));
  const title = [
    h("h2", candidate.team_id ? h("a", { href: teamLink(task, candidate) }, name) : name),
    parent && h("span.quiet", `from ${roundName(parent)}`),
    candidate.selected && badge("returned"),
    candidate.status !== "completed" ? !hasEnded && badge(candidate.status) : !candidate.valid && badge("invalid"),
  ];
  const figures = [
    candidate.score != null && h("span.score", h("span.quiet", "judge"), h("b", score(candidate.score)),
      gain !== 0 && h("span", { class: gain > 0 ? "gain" : "loss" }, signed(score)(gain))),
    candidate.confidence != null && h("span.score", h("span.quiet", "confidence"), h("b", fixed(candidate.confidence, 2))),
    metric && h("span.score", h("span.quiet", `metric ${metric}`), h("b", fixed(truth))),
  ];
  return card(task, candidate, `Round ${candidate.round}`, { title, figures },
    candidate.explanation && h("p.explanation", candidate.explanation, candidate.origin === "recall" && recalledFrom(task.recalled_from)),
    parent && h("div.cause",
      parent.critique && !candidate.team_id && critique(parent, `The judge on round ${parent.round}`),
      (change || candidate.rationale) && labelled(change ? "Edit" : "Decision", candidate.rationale && said("Reason", candidate.rationale), change && diff(change))),
    h("div.effect",
      // A dropped node last ran in the parent, so that is where it opens.
      change && graph(change, (item) => target(item.state === "dropped" ? parent : candidate, { node: item.node.id }, place)),
      h("div.outcome",
        !isShownAbove && findings(candidate),
        badToolCalls(candidate, place),
        newEvidence(candidate, place),
        standing(candidate),
        h("div.columns",
          !isShownAbove && candidate.output != null && labelled("Output", answer(candidate.output)),
          candidate.changes && labelled("Would change", changesOf(candidate)),
          // A critique stands beside the edit that it led to, so here only if it led to none.
          !hasChild && candidate.critique ? critique(candidate, "The judge") : candidate.feedback && labelled("Feedback", prose(candidate.feedback))),
        h("footer", callLinks(candidate, place), h("span.id.quiet", candidate.candidate_id.slice(0, 8))))));
}

function recalledFrom(source) {
  if (!source) return " That task has since been removed by gc.";
  const name = words(`task ${source.task_id} of run ${source.run_id}`);
  return [" It won on ", source.absence ? [name, `. ${ABSENCES[source.absence]}`] : [h("a", { href: link({ run: source.run_id, task: source.task_id }) }, name), "."]];
}

const newEvidence = (candidate, place) =>
  candidate.evidence.length > 0 && labelled("Evidence that the edit brought",
    h("p.evidence", candidate.evidence.map(({ node_id: node, what }) => [h("a.chip.text", { href: target(candidate, { node }, place).href }, shorten(what, 160)), " "])));

/** The parts of its confidence, and why it did or did not replace the best candidate before it. */
function standing({ signals, reason }) {
  const parts = Object.entries(signals ?? {}).map(([name, value]) => [name, fixed(value, 2)]);
  return [parts.length > 0 && labelled("Parts of the confidence", facts(parts)), reason && labelled("Against the best before it", prose(reason))];
}

function unsavedCard(task, own, place) {
  const why = task.outcome === "failed" ? "The task failed before these calls led to a candidate."
    : task.status === "completed" ? "These calls led to no candidate, as when the meta-model chooses to stop."
    : task.running ? "These calls are for a candidate that is still at work."
    : "The run ended before these calls led to a candidate. They are not paid for again when it goes on.";
  return card(task, own, "Calls without a candidate", { title: h("h2", "Calls without a candidate") },
    h("p.explanation", why),
    h("div.outcome", badToolCalls(own, place), h("footer", callLinks(own, place))));
}

/** Errors first. */
function findings({ findings: found, error }) {
  const all = [...(error ? [{ severity: "error", message: error }] : []), ...found];
  const ordered = all.toSorted((a, b) => (b.severity === "error") - (a.severity === "error"));
  return all.length > 0 && labelled("Findings", ordered.map(({ severity, message }) => finding(severity, message)));
}

/** Those that failed, and those that were not run. */
function badToolCalls(candidate, place) {
  const bad = [...candidate.calls.filter((call) => call.role === "tool" && call.error), ...candidate.refused];
  return bad.length > 0 && labelled("Bad tool calls", bad.toSorted((a, b) => a.step - b.step).map(({ node_id: node, name, error }) =>
    h("p.finding.warning", h("a", { href: target(candidate, node == null ? { role: "tool" } : { node }, place).href }, words(node ?? CALLERS.tool)), " called ", h("code", words(name ?? "no tool")), ": ",
      words(error.replace(/^Error: /, "")))));
}

const critique = (candidate, title) => labelled(title, prose(candidate.critique), candidate.defect && said("Defect", candidate.defect));
