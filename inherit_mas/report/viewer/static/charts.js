// The three charts. Every figure in them is also there as text.

const PLOT = { left: 44, right: 24, top: 22, bottom: 40 };

/** Round values from zero to at least `most`. */
function ticks(most) {
  const power = 10 ** Math.floor(Math.log10((most || 1) / 4));
  const step = power * [1, 2, 2.5, 5, 10].find((factor) => factor * power * 5 >= (most || 1));
  return Array.from({ length: Math.ceil((most || 1) / step - 1e-9) + 1 }, (_, index) => +(index * step).toPrecision(6));
}

/** A frame with a grid. `draw(x, y)` fills it; x takes a fraction of the width, y a value. */
function plot(label, { width, height }, marks, draw) {
  const x = (fraction) => PLOT.left + fraction * (width - PLOT.left - PLOT.right);
  const y = (value) => PLOT.top + ((marks.at(-1) - value) / (marks.at(-1) - marks[0])) * (height - PLOT.top - PLOT.bottom);
  return svg("svg.plot", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": plain(label) },
    marks.map((mark) => [
      svg("line.grid", { x1: x(0), x2: x(1), y1: y(mark), y2: y(mark) }),
      svg("text.minor", { x: x(0) - 8, y: y(mark) + 4, "text-anchor": "end" }, mark),
    ]),
    draw(x, y));
}

function scoreByRound(rounds, metric) {
  const series = { score: "this round", best: "best so far" };
  const chart = plot("Mean judge's score by round", { width: NARROW.matches ? 340 : 560, height: 160 }, [0, 50, 100], (x, y) => {
    const at = (index) => x((index + 0.5) / rounds.length);
    const line = (name) => {
      const points = rounds.flatMap((row, index) => (row[name] == null ? [] : [[at(index), y(row[name])]]));
      return svg("g.series", { class: name },
        svg("polyline", { points: points.join(" ") }), points.map(([cx, cy]) => svg("circle", { cx, cy, r: 3.5 })));
    };
    const every = Math.ceil(rounds.length / 12);
    return [
      Object.keys(series).map(line),
      rounds.map((row, index) => index % every === 0 && svg("text.minor", { x: at(index), y: y(0) + 16, "text-anchor": "middle" }, row.round)),
      svg("text.minor", { x: x(0.5), y: y(0) + 32, "text-anchor": "middle" }, "round"),
    ];
  });
  const columns = [
    { title: "Round", cell: (row) => row.round },
    { title: "Tasks", class: "number", cell: (row) => count(row.tasks) },
    ...Object.entries(series).map(([name, title]) => ({
      title: h("span.key", { class: name }, title), class: "number", cell: (row) => fixed(row[name], 1),
    })),
    metric && { title: metric, class: "number", cell: (row) => fixed(row.metric) },
  ];
  return h("div.rounds", chart, table(columns.filter(Boolean), rounds));
}

/** Spent is solid and inherited is hatched, on a scale of `most`. */
const tokenBar = (spent, inherited, most = spent + inherited) =>
  h("span.bar", { "aria-hidden": "true" },
    h("span.spent", { style: `width: ${(100 * spent) / (most || 1)}%` }),
    h("span.kept", { style: `width: ${(100 * inherited) / (most || 1)}%` }));

/** Rows of the audit, grouped by `key`. */
function tokensBy(key, rows) {
  const inherited = (row) => row.inherited_within_run + row.inherited_from_earlier_runs;
  const most = Math.max(...rows.map((row) => row.spent_tokens + inherited(row)));
  return table([
    { title: key[0].toUpperCase() + key.slice(1), class: "first", cell: (row) => row[key] },
    { title: "", class: "wide", cell: (row) => tokenBar(row.spent_tokens, inherited(row), most) },
    { title: h("span.key.spent", "spent"), class: "number", cell: (row) => count(row.spent_tokens) },
    { title: h("span.key.kept", "inherited"), class: "number", cell: (row) => count(inherited(row)) },
  ], rows);
}

/** Each point is {label, tokens, quality}, and those two are {mean, low, high}. */
function qualityAgainstTokens(points, metric) {
  const across = ticks(Math.max(...points.map((point) => point.tokens.high)));
  const lowest = Math.min(...points.map((point) => point.quality.low));
  const below = lowest < 0 ? [-ticks(-lowest).at(-1)] : [];
  const marks = [...below, ...ticks(Math.max(0, ...points.map((point) => point.quality.high)))];
  return plot(`${metric} against tokens a task`, { width: NARROW.matches ? 380 : 760, height: 320 }, marks, (x, y) => {
    const at = (tokens) => x(tokens / across.at(-1));
    const floor = y(marks[0]);
    return [
      across.map((mark) => svg("text.minor", { x: at(mark), y: floor + 20, "text-anchor": "middle" }, brief(mark))),
      svg("text.minor", { x: x(0.5), y: floor + 36, "text-anchor": "middle" }, "tokens a task"),
      svg("text.minor", { x: x(0), y: PLOT.top - 7 }, metric),
      points.map(({ tokens, quality }) => svg("path.interval", {
        d: `M${at(tokens.low)},${y(quality.mean)}H${at(tokens.high)}M${at(tokens.mean)},${y(quality.low)}V${y(quality.high)}`,
      })),
      points.map(({ label, tokens, quality }) =>
        svg("g.point", { transform: `translate(${at(tokens.mean)},${y(quality.mean)})` },
          svg("circle", { r: 9 }), svg("text", { y: 3.8, "text-anchor": "middle" }, label))),
    ];
  });
}
