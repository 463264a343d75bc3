// The SQL box. It exists only in `ui`.

const LONG_CELL = 36;
const consoleState = { query: null, result: null, error: null, busy: false };

function sqlView({ starters }) {
  const state = consoleState;
  state.query ??= starters[0].query;

  const perform = async (name, use) => {
    Object.assign(state, { busy: true, error: null });
    draw();
    try {
      await use(await ask(name, {}, state.query));
    } catch (error) {
      Object.assign(state, { result: null, error: error.message });
    }
    state.busy = false;
    draw();
  };
  const run = () => perform("sql", async (response) => (state.result = await response.json()));
  const download = () => perform("csv", async (response) => {
    const href = URL.createObjectURL(await response.blob());
    h("a", { href, download: "query.csv" }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  });
  const start = (query) => {
    document.querySelector("textarea").value = state.query = query;
    run();
  };
  const disabled = state.busy && "true";
  const unlessBusy = (act) => () => state.busy || act();
  return [
    h("header.title", h("h1", "SQL"), h("p.quiet", "One read-only SELECT over the store's views. ", h("code", "SHOW TABLES"), " lists them.")),
    h("div.console",
      h("nav.starters", { "aria-label": "Starter queries" }, starters.map(({ title, query }) =>
        h("button", { onclick: unlessBusy(() => start(query)), "aria-current": query === state.query && "true" }, title))),
      h("section.panel.flush",
        h("textarea", {
          rows: 8, spellcheck: "false", "aria-label": "Query",
          oninput: (event) => void (state.query = event.target.value),
          onkeydown: (event) => void (event.key === "Enter" && (event.ctrlKey || event.metaKey) && unlessBusy(run)()),
        }, state.query),
        h("div.toolbar",
          h("button.button.primary", { onclick: unlessBusy(run), "aria-disabled": disabled, title: "Ctrl+Enter" }, "Run"),
          h("button.button", { onclick: unlessBusy(download), "aria-disabled": disabled }, "Download CSV"),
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
    class: numeric[index] ? "number" : rows.some((row) => row[index]?.length > LONG_CELL) && "long",
    cell: (row) => row[index] ?? h("span.quiet", "NULL"),
  })), rows);
