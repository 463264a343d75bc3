// Small pieces that every view uses.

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
  frontier: "M1.5 10H5V6h3V2h2.5",
  partly: "M2 7.5c1.3-3 2.7-3 4-1.5s2.7 1.5 4-1.5",
  returned: "m6 1.5 1.4 3 3.1.4-2.3 2.2.6 3.2L6 8.7l-2.8 1.6.6-3.2L1.5 4.9l3.1-.4z",
};
/** A state with no sign and colour of its own takes those of one that is like it. */
const LIKE = {
  running: "ran", killed: "failed", invalid: "failed", removed: "dropped", draft: "pending", kept: "pending",
  right: "completed", wrong: "dropped", "partly right": "partly", won: "completed", lost: "dropped", refused: "failed",
  validated: "completed", raced_out: "pending", rejected: "dropped", unfinished: "stopped", best: "returned",
  abstained: "stopped", repaired: "completed", broken: "dropped",
};
const toneOf = (state) => LIKE[state] ?? (state in ICONS ? state : "pending");

const icon = (state, at = {}) =>
  svg("svg.icon", { viewBox: "0 0 12 12", width: 12, height: 12, "aria-hidden": "true", ...at },
    svg("path", { d: ICONS[toneOf(state)] }));

/** A state is always a colour, a sign and a word together. */
const badge = (state, text = state.replace("_", " ")) => h("span.badge", { class: toneOf(state) }, icon(state), text);

/** A user's or a model's words. They keep their own direction, whatever stands around them. */
const words = (text) => h("span.text", text);
const prose = (text) => h("p.text.prose", text);
const said = (label, text) => h("p.prose", h("b", label), " ", words(text));
const finding = (severity, message, label = severity) => h("p.finding", { class: severity }, h("b", label), " ", words(message));

const facts = (pairs) => h("dl.facts", pairs.filter(Boolean).map(([name, value]) => h("div", h("dt", name), h("dd", value))));
const tile = (name, value, note) => h("div.tile", h("dt", name), h("dd", value), h("dd.quiet", note));
const panel = (title, ...content) => h("section.panel", h("h2", title), content);
const fold = (summary, content, open = false) => h("details", { open: open && "" }, h("summary", summary), content);
const verbatim = (text) => h("pre", { tabindex: 0 }, text);
const labelled = (title, ...content) => h("section.labelled", h("h3", title), content);
const scroller = (...content) => h("div.scroll", { tabindex: 0 }, content);
/** One click selects all of it. */
const command = (text) => h("code.command", text);
const runLink = (run) => h("a.id", { href: link({ run }) }, run);

/** Hand the browser a file to save. */
function save(name, text) {
  const href = URL.createObjectURL(new Blob([text]));
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
