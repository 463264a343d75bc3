// What changed from a candidate's parent: the state of each node and edge, and the edit as a diff.

const MAX_DIFF_CELLS = 4e6;
const SEPARATOR = /[\s,]/;
const same = (a, b) => JSON.stringify(a) === JSON.stringify(b);

/** The nodes of both workflows in one order, each {key, node, before, run, state}, and the edges of both. */
function changeOf(candidate, parent) {
  const [now, earlier] = [candidate.workflow.nodes, parent?.workflow?.nodes ?? []];
  // One round can drop a node and give its id to a new one.
  const gone = (id) => candidate.dropped.includes(id) || !now.some((node) => node.id === id);
  const keyOf = (id, old) => `${old && gone(id) ? "-" : "+"}${id}`;

  const nodes = now.map((node) => {
    const before = gone(node.id) ? undefined : earlier.find((other) => other.id === node.id);
    const run = candidate.nodes.find((other) => other.node_id === node.id);
    const change = before ? !same(before, node) && "edited" : earlier.length > 0 && "added";
    const fate = !run ? "draft" : run.inherited ? "inherited" : before && parent.nodes.length ? "rerun" : "ran";
    return { key: keyOf(node.id), node, before, run, state: change || fate };
  });
  const place = (key) => nodes.findIndex((item) => item.key === key);
  earlier.forEach((node, index) => {
    const after = index ? place(keyOf(earlier[index - 1].id, true)) : -1;
    if (gone(node.id)) nodes.splice(after + 1, 0, { key: keyOf(node.id, true), node, state: "dropped" });
  });

  const edgesOf = (list, old) => list.flatMap((n) => n.inputs.map((id) => ({ from: keyOf(id, old), to: keyOf(n.id, old) })));
  const [present, past] = [edgesOf(now), edgesOf(earlier, true)];
  const among = (edges, edge) => edges.some((other) => same(other, edge));
  const edges = [
    ...past.filter((e) => !among(present, e) && place(e.from) < place(e.to)).map((e) => ({ ...e, state: "dropped" })),
    ...present.map((e) => ({ ...e, state: earlier.length && !among(past, e) ? "added" : "kept" })),
  ];
  return { nodes, edges };
}

const FIELDS = { role: "role", instruction: "instruction", inputs: "reads", tools: "tools" };

function diff(change) {
  const spelled = (node, field) => [node[field]].flat().join(", ") || "(none)";
  const line = (tag, field, content) =>
    h("div.line", { class: tag }, h("span.sign", tag === "ins" ? "+" : "−"), h("span.field", FIELDS[field]), h("span.text", content));
  const lines = ({ node, before, state }) =>
    Object.keys(FIELDS).map((field) => {
      if (state === "dropped") return field === "instruction" && line("del", field, node[field]);
      if (state === "added") return node[field].length > 0 && node[field] !== node.id && line("ins", field, spelled(node, field));
      if (same(before[field], node[field])) return null;
      const [removed, inserted] = markWords(spelled(before, field), spelled(node, field));
      return [line("del", field, removed), line("ins", field, inserted)];
    });
  const changed = change.nodes.filter(({ state }) => ["edited", "added", "dropped"].includes(state));
  if (!changed.length) return h("p.quiet", "The workflow is unchanged.");
  return h("div.diff", { tabindex: 0 }, changed.map((item) => [h("div.hunk", badge(item.state), h("b", item.node.id)), lines(item)]));
}

/** Both texts, with the words outside their longest common subsequence marked. */
function markWords(before, after) {
  const [a, b] = [before, after].map((text) => text.match(/[^\s,]+|[\s,]+/g) ?? []);
  if (a.length * b.length > MAX_DIFF_CELLS) return [before, after];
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
  return [marked("del", a, removed), marked("ins", b, inserted)];
}

/** Neighbouring words that changed share one mark, with what separates them. */
function marked(tag, pieces, changed) {
  const runs = [];
  pieces.forEach((piece, at) => {
    const isNew = SEPARATOR.test(piece) ? changed.has(at - 1) && changed.has(at + 1) : changed.has(at);
    if (runs.at(-1)?.isNew === isNew) runs.at(-1).text += piece;
    else runs.push({ isNew, text: piece });
  });
  return runs.map(({ isNew, text }) => (isNew ? h(tag, text) : text));
}
