// Whether a run's confidence, or else its judge, can be trusted: how often candidates are right as it rises.

function judgePanel(judge, place) {
  const { bands, ranked_by: by, metric, right_at: least } = judge;
  const name = by === "confidence" ? "confidence" : "judge's score";
  const across = { name, marks: [0, 0.2, 0.4, 0.6, 0.8, 1].map((share) => share * (by === "confidence" ? 1 : 100)) };
  const chart = plot(across, { name: "share of candidates that are right", marks: [0, 0.5, 1] }, { width: 560, height: 200 }, (x, y) =>
    bands.map(({ low, high, candidates, right }) => {
      const top = Math.min(y(right / candidates), y(0) - 1.5);
      return svg("g.band",
        svg("rect", { x: x(low) + 3, width: x(high) - x(low) - 6, y: top, height: y(0) - top }),
        svg("text.minor", { x: x((low + high) / 2), y: right / candidates > 0.85 ? top + 13 : top - 5, "text-anchor": "middle" }, `${count(right)} of ${count(candidates)}`));
    }));
  const parts = [["confidence", judge.confidence], ...Object.entries(judge.signals).map(([signal, found]) => [`signal ${signal}`, found]), ["judge's score", judge.score]];
  const changed = (show, tasks) => (tasks ? h("a", { href: link({ run: place.run, show }), onclick: () => document.querySelector(".tasks").scrollIntoView() }, count(tasks)) : "0");
  return h("section.panel.judge", h("h2", `Can the ${name} be trusted?`),
    h("p", judge.verdict),
    h("p.repairs", `Of ${plural(judge.tasks, "first answer")}, the run repaired `, changed("repaired", judge.repaired), " and broke ", changed("broken", judge.broke), "."),
    chart,
    fold("Each signal", table([
      { title: "", cell: ([title]) => title },
      { title: "AUROC", class: "number", cell: ([, found]) => fixed(found.auroc, 2) },
      { title: "95% interval", class: "number", cell: ([, { low, high }]) => (low == null ? "–" : `${fixed(low, 2)} to ${fixed(high, 2)}`) },
      { title: "Candidates", class: "number", cell: ([, found]) => count(found.candidates) },
    ], parts.filter(([, found]) => found.candidates > 0))),
    h("p.quiet.small", `A candidate is right if its ${metric} is ${least === 1 ? 1 : `at least ${least}`}. AUROC is the chance that a right one ranks above a wrong one, and guessing gives 0.5.`));
}
