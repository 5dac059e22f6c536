// The head of the page, the filters and the machines.

const tile = (value, caption, tone) =>
  html.div({ class: "tile" }, html.b({ class: tone }, value), html.span(caption));
const missing = report.ending.gate?.missing ?? [];

function gateTile({ threshold }) {
  if (!report.ending.gate?.passed || threshold !== null) {
    const outcomes = tally([...report.cases.map(outcomeOf), ...missing.map(() => "missing")]);
    return report.ending.gate?.passed
      ? tile("Gate passed", outcomes, "good")
      : tile("Gate failed", outcomes, "bad");
  }
  return tile("Other hardware", "ratios to the baseline, without verdicts");
}

function peakTile(field, unit) {
  const rated = report.cases.filter((c) => isTimed(c) && isPositive(c[field]));
  if (rated.length === 0) return null;
  const best = rated.reduce((a, b) => (b[field] > a[field] ? b : a));
  return tile(
    `${figure(best[field])} ${unit}`,
    `best: ${label(best, ["machine", "kernel", "shape", "dtype"])}`,
  );
}

function drawHead() {
  const { context, cases, ending } = report;
  const models = distinct((context.devices ?? []).map((device) => device.model)).join(", ");
  setChildren(byId("subtitle"), [models, context.date?.slice(0, 10)].filter(Boolean).join(" · "));
  if (models) document.title = `muonbench: ${models}`;

  const bad = cases.filter((c) => isWrong(c) || ["useless", "error"].includes(c.status)).length;
  const passed = cases.filter((c) => c.status === "pass").length;
  const scores = [ending, ...machines].filter((owner) => owner.score);
  const all = counted(cases.length, "case");
  const statuses = tally(cases.map((c) => c.status));
  let overall = tile(all, statuses);
  if (bad > 0) overall = tile(`${bad.toLocaleString("en")} of ${all} went wrong`, statuses, "bad");
  if (passed > 0 && passed === cases.length) {
    const title = `${all} ${passed === 1 ? "passes" : "pass"}`;
    overall = tile(title, "each checked against the fp64 reference", "good");
  }
  const scoreTile = ({ score, name }) =>
    tile(`${figure(score.value)} calls/s`, `${score.suite} score${name ? ` · ${name}` : ""}`);
  const peaks = [peakTile("tflops", "TFLOP/s"), peakTile("gbps", "GB/s")];
  const gate = context.baseline && gateTile(context.baseline);
  setChildren(byId("tiles"), gate, overall, scores.map(scoreTile), peaks);

  const notice = (title, content) => html.div({ class: "card" }, html.h2(title), content);
  const advice = "The run was interrupted or killed. --resume continues it.";
  const lacking = `Missing: ${counted(missing.length, "case")} of the baseline`;
  setChildren(
    byId("notices"),
    !ending.complete && notice("This report is incomplete", advice),
    missing.length > 0 && notice(lacking, each("code", missing)),
  );
}

function drawMachines() {
  const pairs = (object) => Object.entries(object ?? {}).map((pair) => html.div(pair.join(": ")));
  // An array library may not give a device's sizes.
  const describe = (d) => {
    const sizes = [
      d.processors && counted(d.processors, d.kind?.endsWith("cpu") ? "thread" : "multiprocessor"),
      d.memory_bytes && `${bytesText(d.memory_bytes)} memory`,
      d.cache_bytes && `${bytesText(d.cache_bytes)} cache`,
    ];
    return html.div([d.model, ...sizes].filter(Boolean).join(", "));
  };
  const facts = {
    devices: (m) => (m.devices ?? []).map(describe),
    libraries: (m) => pairs(m.libraries),
    environment: (m) => pairs(m.environment),
    muonbench: (m) => [`${m.version} (${m.commit})`],
    date: (m) => [m.date],
    command: (m) => [html.code((m.command ?? []).join(" "))],
    baseline: ({ baseline: b }) =>
      b ? [`${b.file} (${b.commit}, ${b.date})`, (b.devices ?? []).map(describe)] : [],
  };
  const line = ([name, fact]) =>
    machines.some((m) => fact(m).length > 0) &&
    html.tr(html.th(name), each("td", machines.map(fact)));
  const names = machines.length > 1 && html.tr(each("th", ["", ...machines.map((m) => m.name)]));
  setChildren(
    byId("machines"),
    html.h2(names ? "Machines" : "Machine"),
    html.table(names, Object.entries(facts).map(line)),
  );
}

const filters = new Map();
const cards = [timeByShape, accuracyByTime, roofline, errorByStep, response].map(
  (chart) => new ChartCard(chart),
);

function drawCharts(cases) {
  const shown = cards.filter((card) => card.prepare(cases));
  byId("charts").classList.toggle("wide", valuesOf(cases, "machine").length > 1);
  byId("charts").replaceChildren(...shown.map((card) => card.element));
  for (const card of shown) card.draw();
}

const filtered = () => report.cases.filter((c) => [...filters.values()].every((test) => test(c)));

function setFilter(name, test) {
  if (test) filters.set(name, test);
  else filters.delete(name);
  const cases = filtered();
  drawTable(cases);
  drawCharts(cases);
}

function drawFilters() {
  const filterMenu = ([name, valueOf]) => {
    const values = distinct(report.cases.map(valueOf)).filter(Boolean).sort(naturally);
    const options = [
      [null, `${name}: all`],
      ...values.map((value) => [value, shortened(value, 60, values)]),
    ];
    return (
      values.length > 1 &&
      menu(name, options, null, (value, element) => {
        element.classList.toggle("active", value !== null);
        setFilter(name, value !== null && ((c) => valueOf(c) === value));
      })
    );
  };
  const search = (event) => {
    const words = event.target.value.toLowerCase().split(/\s+/).filter(Boolean);
    const textOf = (c) =>
      [c.id, c.axis.input, c.axis.coeffs, c.axis.impl, c.reason, c.warnings]
        .join(" ")
        .toLowerCase();
    setFilter(
      "search",
      words.length > 0 && ((c) => words.every((word) => textOf(c).includes(word))),
    );
  };
  setChildren(
    byId("filters"),
    [
      ["status", (c) => c.status],
      ["gate", outcomeOf],
      ...axisNames.map((name) => [name, (c) => c.axis[name]]),
    ].map(filterMenu),
    html.input({
      type: "search",
      placeholder: "Search the cases",
      "aria-label": "Search the cases",
      input: search,
    }),
  );
}

drawHead();
drawStandings();
drawFilters();
drawMachines();
setFilter("search", null);

let drawnWidth = innerWidth;
addEventListener("resize", () => {
  if (innerWidth !== drawnWidth) drawCharts(filtered());
  drawnWidth = innerWidth;
});
