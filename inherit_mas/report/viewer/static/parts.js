// Formats and small pieces that every view uses.

const count = (n) => n.toLocaleString("en-US");
const brief = (n) => n.toLocaleString("en-US", { notation: "compact", maximumSignificantDigits: 3 });
const fixed = (n, digits = 3) => (n == null ? "–" : n.toFixed(digits));
const score = (n) => (n == null ? "–" : String(+n.toFixed(1)));
const percent = (part, whole) => `${whole ? Math.round((100 * part) / whole) : 0}%`;
const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;
const sum = (items, of) => items.reduce((total, item) => total + of(item), 0);
const shorten = (text, most) => ([...text].length > most ? `${[...text].slice(0, most - 1).join("")}…` : text);
const moment = (stamp) => `${stamp.slice(0, 16)} UTC`;

function dollars(usd) {
  if (usd == null) return "unknown";
  if (usd > 0 && usd < 0.0001) return "<$0.0001";
  return usd.toLocaleString("en-US", { style: "currency", currency: "USD", minimumFractionDigits: usd > 0 && usd < 1 ? 4 : 2 });
}

/** The address of a view: link({run, task, candidate, node}). */
const link = (place) => `#${new URLSearchParams(Object.entries(place).filter(([, value]) => value != null && value !== ""))}`;

const ICONS = {
  inherited: "M2 2v3a3 3 0 0 0 3 3h5M7.5 5.5 10 8l-2.5 2.5",
  ran: "M3.5 2.2v7.6L10 6z",
  rerun: "M10 6a4 4 0 1 1-1.3-3M9.5 1v2.5H7",
  edited: "M2 10l.6-2.6L8 2l2 2-5.4 5.4z",
  added: "M6 2v8M2 6h8",
  dropped: "M3 3l6 6M9 3 3 9",
  failed: "M6 2v5M6 9.8v.2",
  completed: "M2 6.5 5 9.5l5-7",
  stopped: "M4 2.5v7M8 2.5v7",
  pending: "M2.5 6h.1M6 6h.1M9.5 6h.1",
  returned: "m6 1.5 1.4 3 3.1.4-2.3 2.2.6 3.2L6 8.7l-2.8 1.6.6-3.2L1.5 4.9l3.1-.4z",
};
const LIKE = { running: "ran", killed: "failed", invalid: "failed", removed: "dropped", draft: "pending" };

const icon = (state, at = {}) =>
  svg("svg.icon", { viewBox: "0 0 12 12", width: 12, height: 12, "aria-hidden": "true", ...at },
    svg("path", { d: ICONS[LIKE[state] ?? state] }));

/** A state is always a colour, a sign and a word together. */
const badge = (state, text = state) => h("span.badge", { class: state }, icon(state), text);

const facts = (pairs) => h("dl.facts", pairs.map(([name, value]) => h("div", h("dt", name), h("dd", value))));
const tile = (name, value, note) => h("div.tile", h("dt", name), h("dd", value), h("dd.quiet", note));
const panel = (title, ...content) => h("section.panel", h("h2", title), content);
const fold = (summary, content, open = false) => h("details", { open: open && "" }, h("summary", summary), content);
const verbatim = (text) => h("pre", { tabindex: 0 }, text);
const labelled = (title, ...content) => h("section.labelled", h("h3", title), content);
const scroller = (...content) => h("div.scroll", { tabindex: 0 }, content);

/** A column is {title, cell(row), class, sorted}. */
const table = (columns, rows) =>
  scroller(h("table",
    h("thead", h("tr", columns.map((c) => h("th", { scope: "col", class: c.class, "aria-sort": c.sorted }, c.title)))),
    h("tbody", rows.map((row) => h("tr", columns.map((c) => h("td", { class: c.class }, c.cell(row))))))));

/** JSON data as nested names and values. */
function structure(value) {
  if (value === null || typeof value !== "object") return h("span.text", String(value));
  if (!Object.keys(value).length) return h("span.quiet", "none");
  const inline = (item) => (item?.constructor === Object ? facts(Object.entries(item).map(([name, v]) => [name, structure(v)])) : structure(item));
  if (Array.isArray(value)) return h("ol.structure", value.map((item) => h("li", inline(item))));
  return h("dl.structure", Object.entries(value).map(([name, item]) => [h("dt", name), h("dd", structure(item))]));
}

/** JSON text from a model or tool. Long ids keep their digits, which a double would round. */
const parseExactly = (text) =>
  JSON.parse(text, (_, value, found) => (Math.abs(value) > 2 ** 53 && typeof value === "number" ? found?.source ?? value : value));
