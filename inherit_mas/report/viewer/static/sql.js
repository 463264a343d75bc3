// The SQL box. It exists only in `ui`.

const LONG_CELL = 36;
const KEPT_QUERIES = 10;
const consoleState = { result: null, error: null, busy: false };

/** What was typed outlives a reload: the text in the box, and the reader's `own` queries, the latest first. */
const typed = {
  read: () => JSON.parse(sessionStorage.getItem("typed")) ?? { query: null, own: [] },
  write: (value) => sessionStorage.setItem("typed", JSON.stringify(value)),
};

/** Whether one text is the other with something put in at one place, or with a word at most taken out. */
function isKeystroke(before, after) {
  let [start, end] = [0, 0];
  const most = Math.min(before.length, after.length);
  while (start < most && before[start] === after[start]) start++;
  while (start + end < most && before.at(-1 - end) === after.at(-1 - end)) end++;
  const removed = before.slice(start, before.length - end);
  return !removed || (start + end === after.length && !/\S\s+\S/.test(removed));
}

function sqlView({ starters }) {
  const state = consoleState;
  const current = () => typed.read().query ?? starters[0].query;

  const perform = async (subject) => {
    if (state.busy) return;
    Object.assign(state, { busy: true, error: null });
    typed.write({ ...typed.read(), ran: current() });
    draw();
    try {
      const { csv, ...result } = await (await ask("sql", subject, current())).json();
      state.result = result;
      if (csv != null) save("query.csv", csv);
    } catch (error) {
      Object.assign(state, { result: null, error: error.message });
    }
    state.busy = false;
    draw();
  };
  const pick = (query) => {
    typed.write({ ...typed.read(), query });
    document.querySelector("textarea").value = query;
    perform({});
  };
  // Typing goes on with the query in the box. It begins a new one if that has been run, or is replaced at a stroke.
  const oninput = ({ target: { value } }) => {
    const { own, ran } = typed.read();
    const goesOn = current() !== ran && isKeystroke(current(), value);
    const others = own.filter((query) => !(goesOn && query === current()) && query !== value);
    typed.write({ ran, query: value, own: [...(value.trim() ? [value] : []), ...others].slice(0, KEPT_QUERIES) });
    draw();
  };
  const entry = (title, query, kind) =>
    h("button", { class: kind, onclick: () => state.busy || pick(query), "aria-current": query === current() && "true" }, title);
  const disabled = state.busy && "true";
  return [
    h("header.title", h("h1", "SQL"), h("p.quiet", "One read-only SELECT over the store's views. ", h("code", "SHOW TABLES"), " lists them.")),
    h("div.console",
      h("div.queries",
        h("nav.starters", { "aria-label": "Your queries" }, typed.read().own.map((query) => entry(shorten(query.trim(), 60), query, "own"))),
        h("nav.starters", { "aria-label": "Starter queries" }, starters.map(({ title, query }) => entry(title, query)))),
      h("section.panel.flush",
        h("textarea", {
          rows: 8, spellcheck: "false", "aria-label": "Query", oninput,
          onkeydown: (event) => void (event.key === "Enter" && (event.ctrlKey || event.metaKey) && perform({})),
        }, current()),
        h("div.toolbar",
          h("button.button.primary", { onclick: () => perform({}), "aria-disabled": disabled, title: "Ctrl+Enter" }, "Run"),
          // One run of the query fills both the file and the table, so the two cannot differ.
          h("button.button", { onclick: () => perform({ csv: 1 }), "aria-disabled": disabled }, "Download CSV"),
          h("span.quiet", { role: "status" }, state.busy ? "Running…" : state.result && rowCount(state.result))),
        state.error && h("p.notice.error", { role: "alert" }, state.error),
        state.result && resultTable(state.result))),
  ];
}

const rowCount = ({ rows, total }) =>
  total > rows.length ? `The first ${count(rows.length)} of ${plural(total, "row")}. The CSV has them all.` : plural(total, "row");

const resultTable = ({ columns, numeric, rows }) =>
  table(columns.map((title, index) => ({
    title,
    class: numeric[index] ? "number" : rows.some((row) => row[index]?.length > LONG_CELL) ? "long text" : "short",
    cell: (row) => row[index] ?? h("span.quiet", "NULL"),
  })), rows);
