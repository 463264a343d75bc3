// Numbers and text as the pages spell them, and the address of a view.

// A formatter is dear to make, and a table has thousands of numbers.
const formatter = (options) => new Intl.NumberFormat("en-US", options).format;
const count = formatter();
const [cents, fine] = [2, 4].map((digits) => formatter({ style: "currency", currency: "USD", minimumFractionDigits: digits }));
const whole = (n) => (n == null ? "–" : count(Math.round(n)));
const brief = formatter({ notation: "compact", maximumSignificantDigits: 3 });
const fixed = (n, digits = 3) => (n == null ? "–" : n.toFixed(digits));
const score = (n) => (n == null ? "–" : String(+n.toFixed(1)));
const signed = (format) => (n) => `${n > 0 ? "+" : n < 0 ? "−" : ""}${format(Math.abs(n))}`;
const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;
const sum = (items, of) => items.reduce((total, item) => total + of(item), 0);
const shorten = (text, most) => ([...text].length > most ? `${[...text].slice(0, most - 1).join("")}…` : text);
const moment = (stamp) => `${stamp.slice(0, 16)} UTC`;

/** Only nothing reads as 0%, and only everything as 100%. */
function percent(part, all) {
  const share = all ? (100 * part) / all : 0;
  if (share > 0 && share < 0.1) return "<0.1%";
  return share > 99.9 && share < 100 ? ">99.9%" : `${+share.toFixed(1)}%`;
}

function dollars(usd) {
  if (usd == null) return "unknown";
  if (usd > 0 && usd < 0.0001) return "<$0.0001";
  return usd > 0 && usd < 1 ? fine(usd) : cents(usd);
}

/** Names and values, the main metric first. A weight is no metric. */
const metricsOf = (metrics) => Object.entries(metrics ?? {}).filter(([name]) => !name.endsWith(":weight"));
const mainMetric = (metrics) => metricsOf(metrics)[0] ?? [];

/** The address of a view: link({run, task, candidate, node}). */
const link = (place) => `#${new URLSearchParams(Object.entries(place).filter(([, value]) => value != null && value !== ""))}`;
