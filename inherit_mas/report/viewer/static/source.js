// Where the data comes from. `load(name, subject)` asks the server or, in a report, unpacks a part of the page.

const IS_REPORT = document.querySelector("script[data-part]") !== null;
const load = IS_REPORT ? unpack : async (name, subject) => (await ask(name, subject)).json();

async function ask(name, subject, body) {
  const response = await fetch(`${name}?${new URLSearchParams(subject)}`, { method: body == null ? "GET" : "POST", body })
    .catch(() => Promise.reject(new Error("The viewer does not answer. Is `inherit-mas ui` still running?")));
  if (!response.ok) throw new Error(await response.text());
  return response;
}

async function unpack(name, subject) {
  const index = await part("index");
  if (name === "runs") return index.runs;
  if (name === "compare") return subject.runs ? readyComparison(index.compare, subject.runs.split(",")) : index.compare;
  const run = index.run.find((page) => page.run.run_id === subject.run);
  if (!run) throw new Error("This report does not hold that run.");
  if (name === "run") return run;
  const page = name === "task" ? (await part(subject.run)).find((task) => task.task_id === subject.task) : await part(`${name}-${subject.team}`);
  if (!page) throw new Error(`This report does not hold that ${name}.`);
  return name === "team-file" ? page : { ...page, values: await part("values") };
}

function readyComparison({ sets, ready, store_flag: flag }, ids) {
  const chosen = sets.flatMap((set) => set.runs.map((run) => run.run_id)).filter((id) => ids.includes(id));
  const group = ready[chosen.toSorted().join(",")] ?? {
    problem: "This report does not hold the comparison of these runs. With the store, this makes it:",
    command: `inherit-mas compare ${chosen.join(" ")} --common${flag}`,
  };
  return { sets, chosen, groups: chosen.length > 1 ? [group] : [] };
}

const unpacked = new Map();

/** A part of a report, unpacked when it is first needed. */
function part(name) {
  if (!unpacked.has(name)) {
    const script = [...document.querySelectorAll("script[data-part]")].find((found) => found.dataset.part === name);
    if (!script) return null;
    const binary = atob(script.textContent);
    const bytes = new Uint8Array(binary.length).map((_, index) => binary.charCodeAt(index));
    unpacked.set(name, new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json());
  }
  return unpacked.get(name);
}
