// Tables: plain, sortable, and with filters. The order and the filters are in the address.

const PAGE_ROWS = 50;
const COLLATOR = new Intl.Collator("en", { numeric: true });

/**
 * A column is {title, cell(row), class}, or false to leave it out. On a narrow screen a table of the `kind` "stacked"
 * shows each row as a card, with the column's `label` or title before each cell, and without the columns of class "extra".
 */
function table(given, rows, kind) {
  const columns = given.filter(Boolean);
  const labelOf = ({ label, title }) => label ?? (typeof title === "string" && plain(title));
  return scroller(h("table", { class: kind },
    h("thead", h("tr", columns.map((c) => h("th", { scope: "col", class: c.class, "aria-sort": c.sorted }, c.title)))),
    h("tbody", rows.map((row) =>
      h("tr", columns.map((c) => h("td", { class: c.class, "data-label": kind && labelOf(c) }, c.cell(row))))))));
}

/** A column that sorts by `value(row)`, which is the row's field `key` unless `more` says otherwise. */
const column = (key, title, kind, cell, more) => ({ key, title, class: kind, cell, value: (row) => row[key], ...more });
const numberColumn = (key, title, format, { kind = "", value = (row) => row[key] } = {}) =>
  column(key, title, `number ${kind}`, (row) => format(value(row)), { value, text: (row) => format(value(row)) });
/** Two lines of a text, which is whole on the row's own page. */
const preview = (text, none = "–") => (text == null ? h("span.quiet", none) : h("div.clamp.text", { dir: "auto" }, text));
const textColumn = (key, title, none) => column(key, title, "preview", (row) => preview(row[key], none));
const taskColumn = (title, hrefOf) =>
  column("task_id", title, "lead", (row) =>
    h("a.task", { href: hrefOf(row) }, h("span.id", row.task_id), h("span.clamp.text", { dir: "auto" }, shorten(row.task, 240))), { label: false, hrefOf });

/** The addresses of the tasks that a table last listed, in its order. A task's Previous and Next keep to them. */
let lastListed = [];

function sortable(given, rows, { sort, order = "ascending", rows: most = PAGE_ROWS }) {
  const columns = given.filter(Boolean);
  const value = columns.find((c) => c.key === sort)?.value ?? (() => 0);
  const sign = order === "ascending" ? 1 : -1;
  const rising = (a, b) => (typeof a === "string" ? COLLATOR.compare(a, b) : a - b);
  // Rows without a value come last either way.
  const compared = (a, b) => (a == null) - (b == null) || (a == null ? 0 : sign * rising(a, b));
  const headed = columns.map((c) => {
    const onclick = () => amend({ sort: c.key, order: sort === c.key && sign > 0 ? "descending" : "ascending" });
    const state = sort === c.key && { sorted: order, class: `${c.class ?? ""} sorted` };
    return { label: plain(c.title), ...c, ...state, title: h("button.sort", { onclick }, c.title) };
  });
  const ordered = rows.toSorted((a, b) => compared(value(a), value(b)));
  const { hrefOf } = columns.find((c) => c.hrefOf) ?? {};
  lastListed = hrefOf ? ordered.map(hrefOf) : [];
  return [
    table(headed, ordered.slice(0, +most), "stacked"),
    rows.length > most && h("button.more", { onclick: () => amend({ rows: most * 4 }) }, `Show more (${count(rows.length - most)} left)`),
  ];
}

/** A sortable table that filters by words and by one of `kinds`, which are {name: [title, test(row)]}. */
function filterable({ title, note, columns, rows, kinds }, place) {
  const { filter = "", show } = place;
  const wanted = filter.toLowerCase().split(/\s+/);
  const matching = rows.filter(kinds[show]?.[1] ?? Boolean).filter((row) => {
    const texts = filter ? [...Object.values(row), ...columns.filter(Boolean).map((c) => (c.text ?? c.value)(row))] : [];
    const text = texts.filter((value) => typeof value === "string").join(" ").toLowerCase();
    return wanted.every((word) => text.includes(word));
  });
  const choice = (name, text, test) =>
    h("button", { onclick: () => amend({ show: name, rows: null }), "aria-pressed": String(name === (show in kinds ? show : null)) },
      text, " ", h("span.quiet", count(rows.filter(test).length)));
  const oninput = (event) => amend({ filter: event.target.value, rows: null });
  return h("section.panel.flush.tasks",
    h("div.toolbar",
      h("h2", title),
      h("div.choices", { role: "group", "aria-label": "Show" },
        choice(null, "All", Boolean), Object.entries(kinds).map(([name, kind]) => choice(name, ...kind))),
      h("span.quiet", { role: "status" }, filter && `${count(matching.length)} of ${count(rows.length)}`),
      h("input", { type: "search", placeholder: "Filter by any words", "aria-label": `Filter ${title.toLowerCase()}`, value: filter, oninput }),
      note && h("p.quiet.note", note)),
    sortable(columns, matching, place),
    matching.length === 0 && h("p.empty", "Nothing to show."));
}
