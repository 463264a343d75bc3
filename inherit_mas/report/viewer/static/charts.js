// Frames and markers for charts. Every figure in a chart is also on its page as text.

const PLOT = { left: 48, right: 24, top: 26, bottom: 42 };
const MARKER = 9;

/** Round values that span all of `values`. */
function ticks(values) {
  const [least, top] = [Math.min(...values), Math.max(...values)];
  const span = top - least || Math.abs(top) || 1;
  const power = 10 ** Math.floor(Math.log10(span / 4));
  const step = power * [1, 2, 2.5, 5, 10].find((factor) => factor * power * 5 >= span);
  const [first, last] = [Math.floor(least / step + 1e-9), Math.ceil(top / step - 1e-9)];
  const start = first === last && first > 0 ? first - 1 : first;
  return Array.from({ length: Math.max(1, last - start) + 1 }, (_, index) => +((start + index) * step).toPrecision(6));
}

/** A frame with a grid. Each axis is {name, marks, format}, and `draw(x, y)` fills it from functions of a value. */
function plot(across, up, { width, height }, draw) {
  const [right, floor] = [(NARROW.matches ? 340 : width) - PLOT.right, height - PLOT.bottom];
  const scale = ({ marks, range = [marks[0], marks.at(-1)] }, from, to) => (value) =>
    from + ((value - range[0]) / (range[1] - range[0])) * (to - from);
  const [x, y] = [scale(across, PLOT.left, right), scale(up, floor, PLOT.top)];
  const label = (at, text, anchor = "middle") => svg("text.minor", { x: at[0], y: at[1], "text-anchor": anchor }, text);
  return svg("svg.plot", { viewBox: `0 0 ${right + PLOT.right} ${height}`, role: "group", "aria-label": plain(`${up.name} against ${across.name}`) },
    up.marks.map((mark) => [
      svg("line.grid", { x1: PLOT.left, x2: right, y1: y(mark), y2: y(mark) }), label([PLOT.left - 12, y(mark) + 4], mark, "end"),
    ]),
    across.marks.map((mark) => label([x(mark), floor + 20], (across.format ?? brief)(mark))),
    label([(PLOT.left + right) / 2, floor + 37], across.name),
    label([0, PLOT.top - 15], up.name, "start"),
    draw(x, y, (at) => at[0] >= PLOT.left && at[0] <= right + MARKER && at[1] >= MARKER && at[1] <= floor));
}

/** A line through points [x, y] that keeps its height until the next. */
const stairs = (points) => svg("path.stairs", { d: points.map(([x, y], index) => (index ? `H${x}V${y}` : `M${x},${y}`)).join("") });

/**
 * A numbered marker for each point {at, label, title, href, class}, or a dot for one without a label. A marker that
 * would cover another point steps aside to the nearest free place that `fits`, and a line leads to its own.
 */
function markers(points, fits) {
  const placed = [];
  const clear = (at, others, room) => others.every((other) => Math.hypot(at[0] - other[0], at[1] - other[1]) >= room);
  const placeOf = (point) => {
    const others = points.filter((other) => other !== point).map((other) => other.at);
    const isFree = (at) => clear(at, others, MARKER + 5) && clear(at, placed, 2 * MARKER + 2);
    if (isFree(point.at)) return point.at;
    for (let ring = 1; ring <= 10; ring++) {
      for (let step = 0; step < 8 * ring; step++) {
        const [angle, radius] = [Math.PI * (step / (4 * ring) - 0.75), (2 * MARKER + 4) * ring];
        const at = [point.at[0] + radius * Math.cos(angle), point.at[1] + radius * Math.sin(angle)];
        if (fits(at) && isFree(at)) return at;
      }
    }
    return point.at;
  };
  const layers = points.map((point) => {
    const { at, label, title, href } = point;
    const dot = svg("a.dot", { href, class: point.class, "aria-label": plain(title) }, svg("title", title), svg("circle", { cx: at[0], cy: at[1], r: 3.5 }));
    if (label == null) return [dot];
    placed.push(placeOf(point));
    const own = placed.at(-1);
    return [
      own !== at && [svg("path.leader", { d: `M${at}L${own}` }), dot],
      svg("a.point", { href, class: point.class, "aria-label": plain(title) },
        svg("title", title), svg("circle", { cx: own[0], cy: own[1], r: MARKER }), svg("text", { x: own[0], y: own[1] + 3.8, "text-anchor": "middle" }, label)),
    ];
  });
  return [layers.map(([under]) => under), layers.map(([, over]) => over)];
}
