// JSON from models and tools, made readable: outputs, plans and rows.

const isRecord = (value) => value?.constructor === Object;
const isPlan = (value) => Array.isArray(value) && value.every((action) => isRecord(action?.arguments) && "tool" in action);

const LONG_TEXT = 120;

/** Long ids keep their digits, which a double would round. */
const parseExactly = (text) =>
  JSON.parse(text, (_, value, found) => (typeof value === "number" && Math.abs(value) >= 2 ** 53 ? found?.source ?? value : value));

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

const leavesOf = (value) => (value !== null && typeof value === "object" ? Object.values(value).flatMap(leavesOf) : [String(value)]);

/** Texts of an output that look like the gold's and are not, with the characters that differ marked and made visible. */
function lookalikes(output, gold) {
  const [given, right] = [output, gold].map((text) => leavesOf(parseExactly(text)));
  const looks = (text) => text.normalize("NFKC").replace(/[\s\p{Cf}]/gu, "");
  const visible = (char) => (char === " " ? "␣" : /[\s\p{Cf}\p{M}]/u.test(char) ? spell(char) : char);
  const lines = given.filter((text) => !right.includes(text)).flatMap((text) => {
    const twin = right.find((other) => looks(other) === looks(text));
    if (twin == null) return [];
    const sides = [[...text], [...twin]];
    return unshared(...sides).map((changed, side) => {
      const tag = side ? "ins" : "del";
      return diffLine(tag, side ? "gold" : "output", sides[side].map((char, at) => (changed.has(at) ? h(tag, visible(char)) : char)));
    });
  });
  return lines.length > 0 && labelled("These look alike, but differ", h("div.diff.lookalikes", lines));
}

/** What a plan would change. A line that quotes nothing of its action, such as a new row's id, gets its arguments. */
function changesOf({ changes, output }) {
  const actions = output && parseExactly(output)?.actions;
  return changes.split(/\n(?=\d+\. )/).map((line) => {
    const given = isPlan(actions) && actions[parseInt(line) - 1]?.arguments;
    const isBare = given && !leavesOf(given).some((value) => value.length > 3 && line.includes(value));
    return h("div.change", h("p.text", line), isBare && structure(given));
  });
}

/** A tool's result: as a table with the names of its columns, if it is rows, and else as it came. */
function toolResult(text) {
  const { columns, rows, ...rest } = asRows(text) ?? {};
  if (!rows) return verbatim(text);
  const cell = (value) => words(typeof value === "string" ? value : JSON.stringify(value) ?? "");
  const isLong = (index) => rows.some((row) => (JSON.stringify(row[index]) ?? "").length > 40);
  // One long cell, such as the body of an email, would leave the rest of its row blank.
  const hasProse = rows.flat().some((value) => typeof value === "string" && value.length > LONG_TEXT);
  return [
    h("div.rows", hasProse
      ? scroller(h("ol.structure.records", rows.map((row) => h("li", h("dl.structure", columns.map((title, index) => [h("dt", String(title)), h("dd", cell(row[index]))]))))))
      : table(columns.map((title, index) => ({ title: String(title), class: isLong(index) && "long", cell: (row) => cell(row[index]) })), rows)),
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
