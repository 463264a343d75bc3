// Where the data comes from, which view is shown, and following a run. The address holds the reader's place.

const POLL_MS = 1500;
const IS_REPORT = document.querySelector("script[data-part]") !== null;
const VIEWS = { runs: runsView, run: runView, task: taskView, compare: compareView, starters: sqlView };

let shown = null; // {key, name, data}
let problem = null;
const places = new Map(); // by view: the filter, order and scroll that the reader left it with

const here = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

function wanted() {
  const { view, run, task } = here();
  const other = { compare: "compare", sql: !IS_REPORT && "starters" }[view];
  const [name, subject] = run ? (task ? ["task", { run, task }] : ["run", { run }]) : [other || "runs", {}];
  return { name, subject, key: JSON.stringify([name, run, task]) };
}

async function ask(name, subject, body) {
  const response = await fetch(`${name}?${new URLSearchParams(subject)}`, { method: body == null ? "GET" : "POST", body })
    .catch(() => Promise.reject(new Error("The viewer does not answer. Is `inherit-mas ui` still running?")));
  if (!response.ok) throw new Error(await response.text());
  return response;
}

const unpacked = new Map();

/** A part of a report, unpacked when it is first needed. */
function part(name) {
  if (!unpacked.has(name)) {
    const script = [...document.querySelectorAll("script[data-part]")].find((found) => found.dataset.part === name);
    const binary = atob(script.textContent);
    const bytes = new Uint8Array(binary.length).map((_, index) => binary.charCodeAt(index));
    unpacked.set(name, new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json());
  }
  return unpacked.get(name);
}

async function load(name, subject) {
  if (!IS_REPORT) return (await ask(name, subject)).json();
  const index = await part("index");
  if (!subject.run) return index[name];
  const run = index.run.find((page) => page.run.run_id === subject.run);
  if (!run) throw new Error("This report does not hold that run.");
  if (name === "run") return run;
  const task = (await part(subject.run)).find((page) => page.task_id === subject.task);
  if (!task) throw new Error("This report does not hold that task.");
  return { ...task, values: await part("values") };
}

async function refresh() {
  const { name, subject, key } = wanted();
  document.body.ariaBusy = shown?.key === key ? null : "true";
  let [data, failure] = [shown?.key === key ? shown.data : null, null];
  try {
    data = await load(name, subject);
  } catch (error) {
    failure = error.message;
  }
  if (wanted().key !== key) return; // the reader has moved on
  document.body.ariaBusy = null;
  const arrived = shown?.key !== key;
  [shown, problem] = [{ key, name, data }, failure];
  draw();
  if (arrived) {
    scrollTo(0, places.get(key)?.scroll ?? 0);
    (document.querySelector(".inspector") ?? document.querySelector("main")).focus({ preventScroll: true });
    document.querySelector(".candidate a[aria-current]")?.scrollIntoView({ block: "center" });
  }
}

function draw() {
  if (shown?.key !== wanted().key) return;
  const place = here();
  const tab = (text, view, name) => h("a", { href: link({ view }), "aria-current": shown.name === name && "page" }, text);
  const runHref = places.get(JSON.stringify(["run", place.run, undefined]))?.hash ?? link({ run: place.run });
  morph(document.querySelector("#page"), h("div", { id: "page" },
    h("header.top",
      h("b.brand", "Inherit-MAS"),
      h("nav.trail", { "aria-label": "Trail" },
        tab("Runs", "runs", "runs"),
        place.run && h("a.id", { href: runHref, "aria-current": shown.name === "run" && "page" }, place.run),
        place.task && h("span.id", { "aria-current": "page" }, place.task)),
      h("nav", { "aria-label": "Views" }, tab("Compare", "compare", "compare"), !IS_REPORT && tab("SQL", "sql", "starters"))),
    h("div", { role: "alert" }, problem && h("p.notice.error", problem)),
    h("main", { "data-key": shown.key, tabindex: -1 }, shown.data && VIEWS[shown.name](shown.data, place))));
  document.title = plain([place.task ?? place.run, "Inherit-MAS"].filter(Boolean).join(" · "));
}

/** Change the filter or the order, without a step in the history. */
function amend(changes) {
  history.replaceState(null, "", link({ ...here(), ...changes }));
  draw();
}

/** Ask again whenever the store has changed. A slow view is asked for less often, to leave the run its CPU. */
async function follow(seen) {
  const started = performance.now();
  if (!document.hidden) {
    const stamp = await ask("stamp", {}).then((response) => response.text(), () => null);
    // A run that is killed writes nothing, so a view of a running one is always asked for again.
    const running = [shown.data?.run, ...(shown.data?.runs ?? [])].some((run) => run?.status === "running");
    if (stamp !== seen || running || problem) await refresh();
    seen = stamp;
  }
  setTimeout(follow, Math.max(POLL_MS, 5 * (performance.now() - started)), seen);
}

addEventListener("hashchange", ({ oldURL }) => {
  document.body.ariaBusy = null;
  if (shown?.key !== wanted().key) {
    places.set(shown?.key, { scroll: scrollY, hash: new URL(oldURL).hash });
    return refresh();
  }
  // A node was opened or closed. The columns change width, so hold its card still, and take the focus along.
  const opener = document.activeElement.closest(".candidate a") ?? document.querySelector(".candidate a[aria-current]");
  const top = opener?.getBoundingClientRect().top;
  draw();
  if (opener) scrollBy(0, opener.getBoundingClientRect().top - top);
  const current = document.querySelector(".candidate a[aria-current]");
  if (current !== opener) current?.scrollIntoView({ block: "center" });
  (document.querySelector(".inspector") ?? opener)?.focus({ preventScroll: true });
});
addEventListener("keydown", (event) => void (event.key === "Escape" && document.querySelector(".inspector .close")?.click()));
NARROW.addEventListener("change", draw);
history.scrollRestoration = "manual";

if (IS_REPORT && !location.hash) {
  const { runs } = await load("runs", {});
  if (runs.length === 1) history.replaceState(null, "", link({ run: runs[0].run_id }));
}
await refresh();
if (!IS_REPORT) setTimeout(follow, POLL_MS);
