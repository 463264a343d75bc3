// Which view is shown, and following a run. The address holds the reader's place.

const POLL_MS = 1500;
const VIEWS = { runs: runsView, run: runView, team: teamView, task: taskView, compare: compareView, starters: sqlView };
const OPEN_LINK = ".lineage a[aria-current]";

let shown = null; // {key, request, name, data}
let problem = null;
const places = new Map(); // by view: the filter, order and scroll that the reader left it with

const here = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

/** The view at a place. Its `key` tells it from other views, and its `request` from other data of its own. */
function wanted({ view, run, team, task, runs } = here()) {
  const other = view === "compare" ? ["compare", runs ? { runs } : {}] : [view === "sql" && !IS_REPORT ? "starters" : "runs", {}];
  const [name, subject] = !run ? other : task ? ["task", { run, task }] : team ? ["team", { run, team }] : ["run", { run }];
  return { name, subject, key: JSON.stringify([name, run, task ?? team]), request: JSON.stringify([name, subject]) };
}

async function refresh() {
  const { name, subject, key, request } = wanted();
  document.body.ariaBusy = shown?.request === request ? null : "true";
  let [data, failure] = [shown?.key === key ? shown.data : null, null];
  try {
    data = await load(name, subject);
  } catch (error) {
    failure = error.message;
  }
  if (wanted().request !== request) return; // the reader has moved on
  document.body.ariaBusy = null;
  const arrived = shown?.key !== key;
  const isFirstRun = !arrived && shown.data?.runs?.length === 0 && data.runs.length === 1;
  [shown, problem] = [{ key, request, name, data }, failure];
  draw();
  if (isFirstRun) location.hash = link({ run: data.runs[0].run_id });
  if (arrived) {
    scrollTo(0, places.get(key)?.scroll ?? 0);
    (document.querySelector(".inspector") ?? document.querySelector("main")).focus({ preventScroll: true });
    document.querySelector(OPEN_LINK)?.scrollIntoView({ block: "center" });
  }
}

function draw() {
  if (shown?.key !== wanted().key) return;
  const place = here();
  const { run, team, task } = place;
  const tab = (text, view, name) => h("a", { href: link({ view }), "aria-current": shown.name === name && "page" }, text);
  const crumb = (text, to) => {
    const { key } = wanted(to);
    return h("a.id", { href: places.get(key)?.hash ?? link(to), "aria-current": shown.key === key && "page" }, text);
  };
  morph(document.querySelector("#page"), h("div", { id: "page" },
    h("header.top",
      h("b.brand", "Inherit-MAS"),
      h("nav.trail", { "aria-label": "Trail" },
        tab("Runs", "runs", "runs"), run && crumb(run, { run }), team && crumb("team", { run, team }),
        task && h("span.id", { "aria-current": "page" }, h("bdi", task))),
      h("nav", { "aria-label": "Views" }, tab("Compare", "compare", "compare"), !IS_REPORT && tab("SQL", "sql", "starters"))),
    h("div", { role: "alert" }, problem && h("p.notice.error", problem)),
    h("main", { "data-key": shown.key, tabindex: -1 }, shown.data && VIEWS[shown.name](shown.data, place))));
  document.title = plain([task ?? run, "Inherit-MAS"].filter(Boolean).join(" · "));
}

function complain(error) {
  problem = error.message;
  draw();
}

/** Change a filter, an order or a choice, without a step in the history. */
function amend(changes) {
  history.replaceState(null, "", link({ ...here(), ...changes }));
  return shown.request === wanted().request ? draw() : refresh();
}

/** Ask again whenever the store has changed. A slow view is asked for less often, to leave the run its CPU. */
async function follow(seen) {
  const started = performance.now();
  if (!document.hidden) {
    const stamp = await stampNow();
    // A run that is killed writes nothing, so a view of a running one is always asked for again.
    if (stamp !== seen || shown?.data?.running || problem) await refresh();
    seen = stamp;
  }
  setTimeout(follow, Math.max(POLL_MS, 5 * (performance.now() - started)), seen);
}

const stampNow = () => ask("stamp", {}).then((response) => response.text(), () => null);

addEventListener("hashchange", ({ oldURL }) => {
  document.body.ariaBusy = null;
  if (shown?.request !== wanted().request) {
    places.set(shown?.key, { scroll: scrollY, hash: new URL(oldURL).hash });
    return refresh();
  }
  // A node was opened or closed. The columns change width, so hold its card still, and take the focus along.
  const opener = document.activeElement.closest(".card a") ?? document.querySelector(OPEN_LINK);
  const top = opener?.getBoundingClientRect().top;
  draw();
  if (opener?.isConnected) scrollBy(0, opener.getBoundingClientRect().top - top);
  const current = document.querySelector(OPEN_LINK);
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
const firstStamp = !IS_REPORT && (await stampNow());
await refresh();
if (!IS_REPORT) setTimeout(follow, POLL_MS, firstStamp);
