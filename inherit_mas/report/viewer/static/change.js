// What changed from a candidate's parent: the state of each node and edge, and the edit as a diff.

const MAX_DIFF_CELLS = 4e6;
const SEPARATOR = /[\s,]/;
const same = (a, b) => JSON.stringify(a) === JSON.stringify(b);

/**
 * The nodes of both workflows in one order, each {key, node, before, run, state}, the edges of both, and the `writes`
 * that each may plan. `idle` is the state of a node that has neither changed nor run.
 */
function changeOf(candidate, parent, idle = "draft") {
  const [now, earlier] = [candidate.workflow.nodes, parent?.workflow?.nodes ?? []];
  // One round can drop a node and give its id to a new one.
  const gone = (id) => candidate.dropped.includes(id) || !now.some((node) => node.id === id);
  const keyOf = (id, old) => `${old && gone(id) ? "-" : "+"}${id}`;

  const nodes = now.map((node) => {
    const before = gone(node.id) ? undefined : earlier.find((other) => other.id === node.id);
    const run = candidate.nodes.find((other) => other.node_id === node.id);
    const change = before ? !same(before, node) && "edited" : earlier.length > 0 && "added";
    const live = before && parent.nodes.length ? "rerun" : "ran";
    const fate = !run ? idle : { skipped: "skipped", inherited: "inherited" }[run.reason] ?? live;
    return { key: keyOf(node.id), node, before, run, state: change || fate, isAtFault: node.id === candidate.at_fault };
  });
  const place = (key) => nodes.findIndex((item) => item.key === key);
  earlier.forEach((node, index) => {
    const after = index ? place(keyOf(earlier[index - 1].id, true)) : -1;
    if (gone(node.id)) nodes.splice(after + 1, 0, { key: keyOf(node.id, true), node, state: "dropped" });
  });

  // A stage of a cascade reads nothing of the one before it, but runs only if that was unsure.
  const edgesOf = (list, old) => list.flatMap((n, index) => {
    const unsure = n.inputs.length ? undefined : list.slice(0, index).findLast((other) => other.threshold != null);
    return (unsure ? [unsure.id] : n.inputs).map((id) => ({ from: keyOf(id, old), to: keyOf(n.id, old), escalates: Boolean(unsure) }));
  });
  const [present, past] = [edgesOf(now), edgesOf(earlier, true)];
  const among = (edges, edge) => edges.some((other) => same(other, edge));
  const edges = [
    ...past.filter((e) => !among(present, e) && place(e.from) < place(e.to)).map((e) => ({ ...e, state: "dropped" })),
    ...present.map((e) => ({ ...e, state: earlier.length && !among(past, e) ? "added" : "kept" })),
  ];
  return { nodes, edges, writes: [parent?.workflow ?? candidate.workflow, candidate.workflow].map(({ writes }) => writes?.join(", ") || "any") };
}

const FIELDS = { kind: "kind", role: "role", instruction: "instruction", inputs: "reads", tools: "tools", model: "model", examples: "examples", reasoning: "reasoning", answers: "earlier answer", threshold: "threshold" };

function spelled(node, field) {
  if (field === "answers") return node.answers ? "yes" : "no";
  if (field === "kind") return node.kind ?? "agent";
  if (field === "reasoning") return node.reasoning === false ? "off" : "on";
  if (field === "examples" && node.examples) return `${node.examples.count} ${node.examples.pick}`;
  return [node[field]].flat().join(", ") || (field === "model" ? "(the run's)" : "(none)");
}

const diffLine = (tag, name, content) =>
  h("div.line", { class: tag }, h("span.sign", tag === "ins" ? "+" : "−"), h("span.field", name), h("span.text", content));

function diff(change) {
  const pair = (name, before, after) => before !== after && markWords(before, after).map((text, side) => diffLine(side ? "ins" : "del", name, text));
  const lines = ({ node, before, state }) =>
    Object.entries(FIELDS).map(([field, name]) => {
      const text = spelled(node, field);
      if (state === "dropped") return field === "instruction" && diffLine("del", name, text);
      if (state === "added") return text !== spelled({}, field) && text !== node.id && diffLine("ins", name, text);
      return pair(name, spelled(before, field), text);
    });
  const changed = change.nodes.filter(({ state }) => ["edited", "added", "dropped"].includes(state));
  const writes = pair("may plan", ...change.writes);
  if (!changed.length && !writes) return h("p.quiet", "The workflow is unchanged.");
  return h("div.diff", { tabindex: 0 }, changed.map((item) => [h("div.hunk", badge(item.state), h("b", words(item.node.id))), lines(item)]), writes);
}

/** Both texts, with the words outside their longest common subsequence marked. */
function markWords(before, after) {
  const [a, b] = [before, after].map((text) => text.match(/[^\s,]+|[\s,]+/g) ?? []);
  // Long texts mostly differ in one place, so their common start and end are passed over.
  let [start, aEnd, bEnd] = [0, a.length, b.length];
  while (start < Math.min(aEnd, bEnd) && a[start] === b[start]) start++;
  while (Math.min(aEnd, bEnd) > start && a[aEnd - 1] === b[bEnd - 1]) [aEnd, bEnd] = [aEnd - 1, bEnd - 1];
  const [removed, inserted] = unshared(a.slice(start, aEnd), b.slice(start, bEnd));
  return [marked("del", a, (at) => removed.has(at - start)), marked("ins", b, (at) => inserted.has(at - start))];
}

/** The places in each list that are outside their longest common subsequence. Of very long lists, all. */
function unshared(a, b) {
  if (a.length * b.length > MAX_DIFF_CELLS) return [new Set(a.keys()), new Set(b.keys())];
  const common = Array.from({ length: a.length + 1 }, () => new Uint16Array(b.length + 1));
  for (let i = a.length - 1; i >= 0; i--) {
    for (let j = b.length - 1; j >= 0; j--) {
      common[i][j] = a[i] === b[j] ? common[i + 1][j + 1] + 1 : Math.max(common[i + 1][j], common[i][j + 1]);
    }
  }
  const [removed, inserted] = [new Set(), new Set()];
  for (let i = 0, j = 0; i < a.length || j < b.length; ) {
    if (a[i] === b[j]) [i, j] = [i + 1, j + 1];
    else if (j === b.length || (i < a.length && common[i + 1][j] >= common[i][j + 1])) removed.add(i++);
    else inserted.add(j++);
  }
  return [removed, inserted];
}

/** Neighbouring words that changed share one mark, with what separates them. */
function marked(tag, pieces, hasChanged) {
  const runs = [];
  pieces.forEach((piece, at) => {
    const isNew = SEPARATOR.test(piece) ? hasChanged(at - 1) && hasChanged(at + 1) : hasChanged(at);
    if (runs.at(-1)?.isNew === isNew) runs.at(-1).text += piece;
    else runs.push({ isNew, text: piece });
  });
  return runs.map(({ isNew, text }) => (isNew ? h(tag, text) : text));
}
