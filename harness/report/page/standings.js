// Which machine or device is faster. The program has worked that out, in standings.cpp.

function drawStandings() {
  const { rivals, findings, lines, footnotes } = report.standings ?? { findings: [] };
  if (findings.length === 0) return;
  const colour = (i) => lookOf(i).colour;
  const bar = (length, i, text) =>
    html.div(
      { class: "bar" },
      html.span(text),
      html.i({ style: `width: ${70 * Math.min(1, length)}%; background: ${colour(i)}` }),
    );
  const largest = most(lines.flatMap((line) => line.entries.map((entry) => entry.ratio ?? 0)));
  const ratioCell = ({ ratio }, i) =>
    i > 0 && html.td(ratio && bar(ratio / largest, i, html.b(`${figure(ratio)}×`)));
  const ownCells = ({ ms, share, note }, i) => [
    html.td(ms && `${figure(ms)} ms `, html.span({ class: "soft" }, note)),
    html.td(share && bar(share, i, percent(share))),
  ];
  const titles = [
    "case",
    ...rivals.slice(1).map((name) => `time of ${name} / ${rivals[0]}`),
    ...rivals.flatMap((name) => [name, "of its ceiling"]),
  ];
  const row = ({ work, entries }) =>
    html.tr(html.td(work), entries.map(ratioCell), entries.map(ownCells));
  const table = html.table(html.thead(html.tr(each("th", titles))), html.tbody(lines.map(row)));
  const tiles = findings.map(({ claim, grounds }) => tile(claim, grounds));
  setChildren(
    byId("standings"),
    html.div({ class: "findings" }, tiles),
    lines.length > 0 &&
      html.div({ class: "card" }, html.div({ class: "scroll" }, table), each("p", footnotes)),
  );
}
