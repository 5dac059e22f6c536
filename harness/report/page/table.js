// The table of cases. It sorts all of them, and shows only the first until asked for more.

const pageRows = 100;
const wordColumn = (title, value, more) => ({ title, value, text: value, ...more });
const numberColumn = (title, value, text = figure) => ({
  title,
  value,
  isNumber: true,
  text: (c) => (Number.isFinite(value(c)) ? text(value(c), c) : ""),
});

const percent = (share) => `${(100 * share).toFixed(0)}%`;

function ratioText(ratio, c) {
  const { low, high } = c.comparison;
  if (high === undefined) return figure(ratio) + (low > 0 ? ` (over ${figure(low)})` : "");
  return `${figure(ratio)} (${figure(low)}–${figure(high)})`;
}

function columnsFor(cases) {
  const always = ["kernel", "shape", "dtype", "variant"];
  const shown = axisNames.filter(
    (name) =>
      always.includes(name) ||
      varying(cases, [name]).length > 0 ||
      (["settings", "ranks", "parallel"].includes(name) && valuesOf(cases, name).length > 0),
  );
  const special = {
    shape: { value: (c) => c.elements },
    variant: { text: (c) => (c.axis.variant === "auto" ? `auto: ${c.variant}` : c.axis.variant) },
  };
  const axisColumn = (name) => wordColumn(name, (c) => c.axis[name], special[name]);
  return [
    wordColumn("status", (c) => c.status, { tone: (c) => toneOf(c.status) }),
    wordColumn("gate", outcomeOf, {
      tone: (c) => (c.comparison?.problem ? "bad" : toneOf(outcomeOf(c))),
    }),
    wordColumn("probe", (c) => c.probe),
    ...shown.map(axisColumn),
    numberColumn("ms", (c) => c.time_ms?.median),
    numberColumn("time / baseline", (c) => c.comparison?.ratio, ratioText),
    numberColumn("time / ours", (c) => c.time_ratio),
    numberColumn("time / AdamW", (c) => c.adamw_ratio),
    numberColumn("TFLOP/s", (c) => c.tflops),
    numberColumn("GB/s", (c) => c.gbps),
    numberColumn("of ceiling", (c) => c.ceiling?.share, percent),
    numberColumn("polar error", (c) => c.accuracy?.polar_error),
    numberColumn("arithmetic error", (c) => c.accuracy?.arithmetic_error),
    wordColumn("warnings", (c) => c.warnings?.join(", "), { tone: () => "warn" }),
  ].filter((column) => cases.some((c) => column.text(c)));
}

/** Every field, known to this page or not, as [name, text]. */
function fieldsOf(value, name) {
  const isNested = value !== null && typeof value === "object";
  const plain = (x) => (typeof x === "number" && !Number.isInteger(x) ? figure(x) : String(x));
  if (!isNested) return value === null ? [] : [[name, plain(value)]];
  if (Array.isArray(value) && value.every((item) => item === null || typeof item !== "object"))
    return value.length > 0 ? [[name, value.map(plain).join(", ")]] : [];
  return Object.entries(value).flatMap(([key, part]) =>
    fieldsOf(part, name ? `${name}.${key}` : key),
  );
}

function breakdownTable(c) {
  const titles = ["optimizer", "shape", "count", "elements", "ms"];
  const row = ({ optimizer, shape, count, elements, time_ms }) => {
    const sizes = [shape?.join("×"), count, elements?.toLocaleString("en")];
    return html.tr(each("td", [optimizer, ...sizes, figure(time_ms)]));
  };
  return html.table(html.tr(each("th", titles)), c.breakdown.map(row));
}

function detailsOf(c) {
  const { id, axis, advice, breakdown, ...rest } = c;
  return [
    html.code(id),
    each("p", advice ?? []),
    Array.isArray(breakdown) && breakdownTable(c),
    html.dl(fieldsOf(rest, "").map(([name, text]) => html.div(html.dt(name), html.dd(text)))),
  ];
}

function rowsOf(c, columns) {
  const wide = (kind, content) =>
    html.tr({ class: kind }, html.td({ colspan: columns.length }, content));
  const remark = [c.comparison?.detail ?? c.reason, c.looks_like && `looks like: ${c.looks_like}`]
    .filter(Boolean)
    .join("; ");
  let details = null;
  const toggle = () => {
    details?.remove();
    details = details ? null : wide("details", detailsOf(c));
    if (details) rows.at(-1).after(details);
  };
  const cell = (column) =>
    html.td(
      { class: column.isNumber ? "number" : column.tone?.(c), title: column.text(c) || undefined },
      column.text(c),
    );
  const keydown = (event) => event.key === "Enter" && toggle();
  const rows = [
    html.tr(
      { class: remark ? "case remarked" : "case", tabindex: 0, click: toggle, keydown },
      columns.map(cell),
    ),
  ];
  if (remark) rows.push(wide("remark", remark));
  return rows;
}

/** What went wrong comes first until the reader sorts, and an empty cell is always last. */
function sorted(cases, column, direction) {
  const urgency = (c) => (c.comparison?.problem ? 2 : Number(isWrong(c) || c.status === "error"));
  if (!column) return [...cases].sort((a, b) => urgency(b) - urgency(a));
  const isEmpty = (value) => value === undefined || value === "";
  return [...cases].sort((a, b) => {
    const [x, y] = [column.value(a), column.value(b)];
    if (isEmpty(x) || isEmpty(y)) return isEmpty(x) - isEmpty(y);
    return direction * (typeof x === "number" ? x - y : naturally(x, y));
  });
}

const order = { title: null, direction: 1 };

function drawTable(cases, limit = pageRows) {
  const columns = columnsFor(cases);
  const heading = (column, i) => {
    const isSorted = column.title === order.title;
    const click = () => {
      Object.assign(order, { title: column.title, direction: isSorted ? -order.direction : 1 });
      drawTable(cases, limit);
      byId("cases").querySelectorAll("th button")[i].focus();
    };
    const state = isSorted ? (order.direction > 0 ? "ascending" : "descending") : undefined;
    return html.th(
      { class: column.isNumber ? "number" : undefined, "aria-sort": state },
      html.button({ click }, column.title),
    );
  };
  const sortedBy = columns.find((column) => column.title === order.title);
  const shown = sorted(cases, sortedBy, order.direction).slice(0, limit);
  const head = html.thead(html.tr(columns.map(heading)));
  const body = html.tbody(shown.map((c) => rowsOf(c, columns)));
  const ofAll =
    cases.length < report.cases.length ? ` of ${report.cases.length.toLocaleString("en")}` : "";
  setChildren(
    byId("cases"),
    html.h2(counted(cases.length, "case") + ofAll),
    html.p(
      "Click a heading to sort, or a row for all its fields.",
      cases.some((c) => c.emulated) &&
        " * The device only emulates this dtype, so the time is not a native one.",
    ),
    html.div({ class: "scroll" }, html.table(head, body)),
    cases.length > limit &&
      html.button(
        { class: "more", click: () => drawTable(cases, 2 * limit) },
        `Show ${Math.min(limit, cases.length - limit).toLocaleString("en")} more`,
      ),
  );
}
