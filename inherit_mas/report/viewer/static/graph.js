// A workflow as a picture: left to right, or top to bottom on a narrow screen.

const NARROW = matchMedia("(max-width: 720px)");
const BOX = { width: 144, height: 50, margin: 12 };
const ARROW = 6;
const SMALLEST_SCALE = 0.72;

/** `opener(item)` gives a node's {href, tokens, current}. */
function graph(change, opener) {
  const down = NARROW.matches;
  const size = down
    ? { along: BOX.height, across: BOX.width, gap: 38, space: 12 }
    : { along: BOX.width, across: BOX.height, gap: 44, space: 18 };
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
    return svg("g.edge", { class: change.edges[index].state },
      svg("path", { d: steps.join("") }), svg("polygon", { points: head.map(xy).join(" ") }));
  };
  const style = `width: ${width}px; min-width: ${width * SMALLEST_SCALE}px`;
  return h("div.graph", { style: `flex-basis: ${width + 24}px` },
    svg("svg", { viewBox: `${-BOX.margin} ${-BOX.margin} ${width} ${height}`, style, role: "group", "aria-label": "Workflow" },
      routes.map(edge),
      change.nodes.map((item) => nodeBox(item, xy(corners.get(item.key)), opener(item)))));
}

function nodeBox({ node, run, state }, corner, { href, tokens, current }) {
  const flag = run?.error ? "failed" : run?.verdict !== "useful" && run?.verdict;
  const reads = node.inputs.length ? `, reads ${node.inputs.join(", ")}` : "";
  const label = `${node.id}: ${[state, flag].filter(Boolean).join(", ")}${reads}`;
  const tools = node.tools.length > 0 && plural(node.tools.length, "tool");
  // An edited or added node may still be inherited, if its requests were made before.
  const cost = run && (run.inherited && state !== "inherited" ? "inherited" : `${brief(tokens)} tok`);
  const right = { x: BOX.width - 10, "text-anchor": "end" };
  return svg("g", { transform: `translate(${corner})` },
    svg("a.node", { class: state, href, "aria-label": plain(label), "aria-current": current && "true" },
      svg("title", `${label}\n${shorten(node.instruction, 400)}`),
      svg("rect.ring", { x: -4, y: -4, width: BOX.width + 8, height: BOX.height + 8, rx: 11 }),
      svg("rect.box", { width: BOX.width, height: BOX.height, rx: 8 }),
      svg("svg", { width: BOX.width - (tools ? 48 : 8), height: 26 }, // clips a name of wide letters
        svg("text.name", { x: 10, y: 20 }, shorten(node.id, tools ? 12 : 17))),
      svg("text.minor", { ...right, y: 20 }, tools),
      icon(state, { x: 9, y: 29 }),
      svg("text.state", { x: 25, y: 39 }, state),
      svg("text.minor", { ...right, y: 39 }, cost),
      flag && svg("g.flag",
        svg("rect", { x: BOX.width - 62, y: -8, width: 54, height: 14, rx: 7 }),
        svg("text", { x: BOX.width - 35, y: 2.5, "text-anchor": "middle" }, flag))));
}
