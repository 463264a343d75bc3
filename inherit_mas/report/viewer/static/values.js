// JSON from models and tools, made readable: outputs, plans and rows.

const isRecord = (value) => value?.constructor === Object;
const isPlan = (value) => Array.isArray(value) && value.every((action) => isRecord(action?.arguments) && "tool" in action);

/** Long ids keep their digits, which a double would round. */
const parseExactly = (text) =>
  JSON.parse(text, (_, value, found) => (typeof value === "number" && Math.abs(value) > 2 ** 53 ? found?.source ?? value : value));

/** Nested names and values. */
function structure(value) {
  if (value === null || typeof value !== "object") return h("div.text", String(value));
  if (!Object.keys(value).length) return h("span.quiet", "none");
  const inline = (item) => (isRecord(item) ? facts(Object.entries(item).map(([name, v]) => [name, structure(v)])) : structure(item));
  if (Array.isArray(value)) return h("ol.structure", value.map((item) => h("li", inline(item))));
  return h("dl.structure", Object.entries(value).map(([name, item]) => [h("dt", name), h("dd", structure(item))]));
}

/** An output or a gold answer, from its JSON text. A plan's writes have the numbers that findings call them by. */
function answer(text) {
  const value = parseExactly(text);
  if (!isPlan(value?.actions)) return structure(value);
  const { actions, ...rest } = value;
  return [
    Object.keys(rest).length > 0 && structure(rest),
    actions.length
      ? h("ol.plan", actions.map((action) => h("li", h("code", h("b", words(action.tool))), structure(action.arguments))))
      : h("p.quiet", "The plan has no writes."),
  ];
}

/** A tool's result: as a table with the names of its columns, if it is rows, and else as it came. */
function toolResult(text) {
  const { columns, rows, ...rest } = asRows(text) ?? {};
  if (!rows) return verbatim(text);
  const cell = (value) => words(typeof value === "string" ? value : JSON.stringify(value) ?? "");
  const isLong = (index) => rows.some((row) => (JSON.stringify(row[index]) ?? "").length > 40);
  return [
    h("div.rows", table(columns.map((title, index) => ({ title: String(title), class: isLong(index) && "long", cell: (row) => cell(row[index]) })), rows)),
    Object.keys(rest).length > 0 && structure(rest),
    fold("As text", verbatim(text)),
  ];
}

/** {columns, rows} from JSON in that form, or from a list of records. */
function asRows(text) {
  let value;
  try {
    value = parseExactly(text);
  } catch {
    return null;
  }
  if (Array.isArray(value) && value.length && value.every(isRecord)) {
    const columns = [...new Set(value.flatMap(Object.keys))];
    return { columns, rows: value.map((row) => columns.map((name) => row[name])) };
  }
  return Array.isArray(value?.columns) && Array.isArray(value.rows) && value.rows.every(Array.isArray) ? value : null;
}
