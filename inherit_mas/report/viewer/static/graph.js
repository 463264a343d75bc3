// A workflow as a picture: left to right, or top to bottom on a narrow screen.

const NARROW = matchMedia("(max-width: 720px)");
const BOX = { width: 150, padding: 10, line: 16, margin: 12 };
const NAME_FONT = "600 13px Inter, system-ui, sans-serif";
const ARROW = 6;
const SMALLEST_SCALE = 0.72;

/** `opener(item)` gives a node's {href, tokens, current}. */
function graph(change, opener) {
  const down = NARROW.matches;
  const items = change.nodes.map((item) => ({ ...item, name: wrapped(plain(item.node.id)), extras: extrasOf(item.node) }));
  const tall = 34 + BOX.line * Math.max(...items.map(({ name, extras }) => name.length + extras.length));
  const size = down ? { along: tall, across: BOX.width, gap: 38, space: 12, most: 2 } : { along: BOX.width, across: tall, gap: 44, space: 18 };
  const xy = ([along, across]) => (down ? [across, along] : [along, across]);
  const { extent, corners, routes } = layOut(change.nodes.map((item) => item.key), change.edges, size);
  const [width, height] = xy(extent).map((length) => length + 2 * BOX.margin);

  const edge = (points, index) => {
    const [along, across] = points.at(-1);
    const stem = [...points.slice(0, -1), [along - ARROW, across]];
    const steps = stem.map((point, step) => {
      if (step % 2 === 0) return `${step ? "L" : "M"}${xy(point)}`;
      const half = (stem[step - 1][0] + point[0]) / 2;
      return `C${xy([half, stem[step - 1][1]])} ${xy([half, point[1]])} ${xy(point)}`;
    });
    const head = [[along, across], [along - ARROW, across - 3.5], [along - ARROW, across + 3.5]];
    return svg("g.edge", { class: `${change.edges[index].state}${change.edges[index].escalates ? " escalates" : ""}` },
      change.edges[index].escalates && svg("title", "if it is unsure"),
      svg("path", { d: steps.join("") }), svg("polygon", { points: head.map(xy).join(" ") }));
  };
  const style = `width: ${width}px; min-width: ${down ? 0 : width * SMALLEST_SCALE}px`;
  return h("div.graph", { style: `flex-basis: ${width + 24}px` },
    svg("svg", { viewBox: `${-BOX.margin} ${-BOX.margin} ${width} ${height}`, style, role: "group", "aria-label": "Workflow" },
      routes.map(edge),
      items.map((item) => nodeBox(item, xy(corners.get(item.key)), tall, opener(item)))));
}

/** A name as lines that fit a box, broken after a space, dash or underscore where it has one. */
function wrapped(name) {
  const ruler = Object.assign(new OffscreenCanvas(1, 1).getContext("2d"), { font: NAME_FONT });
  const fits = (text) => ruler.measureText(text).width <= BOX.width - 2 * BOX.padding;
  const lines = [""];
  for (const piece of name.split(/(?<=[\s_-])/).flatMap((word) => (fits(word) ? [word] : [...word]))) {
    if (fits(lines.at(-1) + piece)) lines[lines.length - 1] += piece;
    else lines.push(piece);
  }
  return lines;
}

/** The lines under a node's name. */
const extrasOf = ({ kind, tools, examples, model, threshold }) => [
  { read: "reads, with no model", classifier: "a classifier, no LLM" }[kind],
  model && shorten(model.split("/").at(-1), 22),
  [tools.length > 0 && plural(tools.length, "tool"), examples && plural(examples.count, "example")].filter(Boolean).join(", "),
  threshold > 0 && `answers from ${fixed(threshold, 2)}`,
].filter(Boolean);

function nodeBox({ node, name, extras, run, state, isAtFault }, corner, height, { href, tokens, current }) {
  const flag = run?.error ? "failed" : isAtFault ? "at fault" : run?.verdict !== "useful" && run?.verdict;
  const reads = node.inputs.length ? `, reads ${node.inputs.join(", ")}` : "";
  const label = `${node.id}: ${[state, node.kind, flag].filter(Boolean).join(", ")}${reads}`;
  // An edited or added node may still be skipped, or inherited if its requests were made before.
  const isUnsaid = ["inherited", "skipped"].includes(run?.reason) && state !== run.reason;
  const cost = run && (isUnsaid ? run.reason : `${brief(tokens)} tok`);
  const corners = { read: 18, classifier: 0 }[node.kind] ?? 8;
  const line = (index) => ({ x: BOX.padding, y: 20 + index * BOX.line });
  return svg("g", { transform: `translate(${corner})` },
    svg("a.node", { class: `${state} ${node.kind ?? "agent"}${run?.reason === "skipped" ? " skipped" : ""}`, href, "aria-label": plain(label), "aria-current": current && "true" },
      svg("title", `${label}\n${shorten(node.instruction, 400)}`),
      svg("rect.ring", { x: -4, y: -4, width: BOX.width + 8, height: height + 8, rx: corners + 3 }),
      svg("rect.box", { width: BOX.width, height, rx: corners }),
      name.map((text, index) => svg("text.name", line(index), text)),
      extras.map((text, index) => svg("text.minor", line(name.length + index), text)),
      icon(state, { x: 9, y: height - 21 }),
      svg("text.state", { x: 25, y: height - 11 }, state),
      svg("text.minor", { x: BOX.width - BOX.padding, y: height - 11, "text-anchor": "end" }, cost),
      flag && svg("g.flag",
        svg("rect", { x: BOX.width - 62, y: -8, width: 54, height: 14, rx: 7 }),
        svg("text", { x: BOX.width - 35, y: 2.5, "text-anchor": "middle" }, flag))));
}
