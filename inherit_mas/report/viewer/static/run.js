// One run: how it ended, what it scored and cost, and its tasks.

const isWrong = (task) => task.outcome === "wrong" || task.outcome === "partly right";
const hasFailed = (task) => task.outcome === "failed" || task.outcome === "invalid";

function runView(page, place) {
  const { run, ending, search } = page;
  return [
    h("header.title",
      h("h1", words(run.title), h("span.quiet", ` · ${run.method}`)), badge(run.status),
      h("p.quiet", [run.model, `started ${moment(run.started_at)}`, !ending && run.message].filter(Boolean).join(" · "))),
    ending && endingNotice(ending),
    search ? searchSections(page, place) : runSections(page, place),
    page.tasks.length > 0 && taskTable(page, place),
  ];
}

const endingNotice = ({ what, causes, advice, command: next }) =>
  h("section.notice.ending",
    h("p.text", h("b", what)),
    causes.map(([error, times]) => h("p", `${plural(times, "task")}: `, words(shorten(error, 400)))),
    h("p", advice, " ", next && command(next)));

function runSections(page, place) {
  const { run, audit, judge, rounds, tasks } = page;
  const [[metric, mean] = [], ...others] = metricsOf(run.metrics);
  const failed = tasks.filter((task) => task.outcome === "failed").length;
  const pending = tasks.filter((task) => task.outcome === "pending").length;
  return [
    overview(page,
      [
        tile(metric ? `Metric: ${metric}` : "Metric", fixed(mean), metric ? "over finished tasks" : pending ? "none so far" : "there are no gold answers"),
        tile("Tasks answered", `${count(tasks.length - failed - pending)} / ${count(tasks.length)}`, `${count(failed)} failed, ${count(pending)} pending`),
        costTiles(audit),
      ],
      others.length > 0 && facts(others.map(([name, value]) => [name, fixed(value)])),
      audit.recall && h("p.recall", `${plural(audit.recall.recalled, "task")} started from a recalled workflow and ${count(audit.recall.synthesized)} from a synthesis. `,
        `That spared about ${count(audit.recall.synthesis_tokens_saved)} tokens of synthesis.`)),
    h("div.pair",
      judge?.bands.length > 0 && judgePanel(judge, place),
      (rounds.length > 1 || rounds[0]?.score != null) && panel("By round", scoreByRound(rounds, taskMetrics(tasks)[0])),
      tokenPanel(audit, "round")),
  ];
}

const overview = ({ audit, settings }, tiles, ...smallPrint) =>
  h("section.panel.flush",
    h("dl.tiles", tiles),
    h("div.small-print", smallPrint, audit.notes.map((note) => h("p.quiet", note)), fold("Settings", structure(parseExactly(settings)))));

function scoreByRound(rounds, metric) {
  const series = { score: "this round", best: "best so far" };
  const every = Math.ceil(rounds.length / 12);
  const across = { name: "round", marks: rounds.map((row) => row.round).filter((_, at) => at % every === 0), range: [rounds[0].round - 0.5, rounds.at(-1).round + 0.5] };
  const chart = plot(across, { name: "mean judge's score", marks: [0, 50, 100] }, { width: 560, height: 170 }, (x, y) =>
    Object.keys(series).map((name) => {
      const points = rounds.flatMap((row) => (row[name] == null ? [] : [[x(row.round), y(row[name])]]));
      return svg("g.series", { class: name },
        svg("polyline", { points: points.join(" ") }), points.map(([cx, cy]) => svg("circle", { cx, cy, r: 3.5 })));
    }));
  const isJudged = rounds.some((row) => row.score != null);
  return [isJudged && chart, table([
    { title: "Round", cell: (row) => row.round },
    numberColumn("tasks", "Tasks", count),
    ...Object.entries(series).map(([name, title]) => isJudged && numberColumn(name, h("span.key", { class: name }, title), (n) => fixed(n, 1))),
    metric && numberColumn("metric", `Metric: ${metric}`, fixed),
  ], rounds)];
}

/** The names of the metrics that single tasks have. Macro F1 is not one. */
const taskMetrics = (tasks) => [...new Set(tasks.flatMap((task) => metricsOf(task.metrics).map(([name]) => name)))];

function taskTable({ run, tasks, search, judge }, place) {
  const [metric, ...others] = taskMetrics(tasks);
  const changeOfTask = (task) => judge && Object.hasOwn(judge.changed, task.task_id) && judge.changed[task.task_id];
  const ifAny = (name, title, test) => tasks.some(test) && { [name]: [title, test] };
  const isJudged = tasks.some((task) => task.score != null || task.scores.some((value) => value != null));
  const note = [
    isJudged && "The judge scores from 0 to 100 without knowing the answer.",
    metric && `${isJudged ? "The metric knows it: a" : "A"} task is right when its ${metric} is 1.`,
  ];
  return filterable({
    title: search ? `The best team's ${search.rows.test ? "test" : "validation"} rows` : "Tasks",
    note: note.filter(Boolean).join(" "),
    rows: tasks,
    kinds: {
      ...(metric && { missed: ["Wrong or failed", (task) => isWrong(task) || hasFailed(task)], wrong: ["Wrong", isWrong] }),
      failed: ["Failed", hasFailed],
      ...ifAny("abstained", "Abstained", (task) => task.outcome === "abstained"),
      ...ifAny("repaired", "Repaired", (task) => changeOfTask(task) === "repaired"),
      ...ifAny("broken", "Broken", (task) => changeOfTask(task) === "broken"),
    },
    columns: [
      !search && numberColumn("position", "#", (n) => n + 1, { kind: "quiet extra" }),
      taskColumn("Task", (task) => link({ run: run.run_id, team: search?.best?.team_id, task: task.task_id })),
      column("outcome", "Outcome", null, (task) => badge(task.outcome), { label: false }),
      column("output", "Output", "preview", (task) => preview(task.output ?? task.error)),
      tasks.some((task) => task.gold != null) && textColumn("gold", "Gold"),
      metric && numberColumn("metric", `Metric: ${metric}`, fixed),
      tasks.some((task) => task.confidence != null) && numberColumn("confidence", "Confidence", (n) => fixed(n, 2)),
      isJudged && numberColumn("score", "Judge's score", score),
      isJudged && !search && column("rounds", "Rounds", "extra", sparks),
      ...(search ? [] : costColumns(tasks)),
      ...others.map((name) => numberColumn(`metric:${name}`, name, fixed, { kind: "extra", value: (task) => task.metrics[name] })),
    ],
  }, place);
}

/** A bar for each candidate's score. The returned one is solid. */
function sparks({ scores, returned }) {
  const label = `Judge's scores: ${scores.map(score).join(", ")}`;
  return h("span.sparks", { role: "img", "aria-label": label, title: label },
    scores.map((value, round) => h("span", { class: round === returned && "solid", style: `height: ${2 + (value ?? 0) * 0.14}px` })));
}
