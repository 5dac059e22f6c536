// Draws series of points on two axes. A point is {x, y, lines}, and may have `hollow`, or a `ring`
// with a `name`. An axis is {title}, with `names` for categories, `whole` for counts or `linear`;
// else it is logarithmic, with `headroom` for names above its top.

const margin = { left: 56, right: 14, top: 10, bottom: 40 };
const letterWidth = 6.2;
const marks = [
  "M-4 0a4 4 0 1 0 8 0a4 4 0 1 0-8 0",
  "M-3.5-3.5h7v7h-7z",
  "M0-4.8L4.6 3.6H-4.6z",
  "M0-5L5 0L0 5L-5 0z",
];
const lookOf = (index) => ({
  colour: `var(--c${index % 10})`,
  mark: marks[(index + Math.floor(index / 20)) % 4],
});

function tickText(x) {
  const isPlain = x === 0 || (x >= 0.001 && x < 1e5);
  return isPlain ? String(Number(x.toPrecision(4))) : x.toExponential(2).replace(/\.?0*e\+?/, "e");
}

function evenTicks(low, high, room, smallest = 0) {
  const rough = Math.max((high - low) / room, smallest);
  const step = [1, 2, 5, 10]
    .map((m) => m * 10 ** Math.floor(Math.log10(rough)))
    .find((s) => s >= rough);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, i) => (first + i) * step);
}

function logTicks(low, high, room) {
  const [from, to] = [Math.floor(Math.log10(low)), Math.ceil(Math.log10(high))];
  const within = (multiples, stride) =>
    Array.from({ length: to - from + 1 }, (_, i) => from + i)
      .filter((power) => power % stride === 0)
      .flatMap((power) => multiples.map((m) => m * 10 ** power))
      .filter((x) => x >= low && x <= high);
  const fine = within([1, 2, 5], 1);
  if (fine.length < 3) return evenTicks(low, high, Math.min(room, 6));
  if (fine.length <= room) return fine;
  const thirds = within([1, 3], 1);
  return thirds.length <= room ? thirds : within([1], Math.ceil(within([1], 1).length / room));
}

/** Gives `at`, from a value to its pixel between `start` and `end`, and the `ticks` as [value, text]. */
function scaleFor(axis, values, start, end, spacing) {
  const room = Math.max(2, Math.abs(end - start) / spacing);
  const between = (low, high) => (x) => start + ((x - low) / (high - low)) * (end - start);
  if (axis.names) {
    const stride = Math.ceil(axis.names.length / ((end - start) / 18));
    const ticks = axis.names
      .map((name, i) => [i, shortened(name, 18, axis.names)])
      .filter(([i]) => i % stride === 0);
    return { at: between(-0.5, axis.names.length - 0.5), ticks };
  }
  const named = (ticks) => ticks.map((x) => [x, tickText(x)]);
  if (axis.whole) {
    const [low, high] = [least(values) - 0.4, most(values) + 0.4];
    return { at: between(low, high), ticks: named(evenTicks(low, high, 1.5 * room, 1)) };
  }
  if (axis.linear) {
    const pad = 0.05 * (most(values) - least(values)) || 1;
    const [low, high] = [least(values) - pad, most(values) + pad];
    return { at: between(low, high), ticks: named(evenTicks(low, high, room)) };
  }
  const [bottom, top] = [Math.log(least(values)), Math.log(most(values))];
  const pad = Math.max(0.07 * (top - bottom), 0.06);
  const [low, high] = [bottom - pad, top + (axis.headroom ? 2 : 1) * pad];
  const inLogs = between(low, high);
  const ticks = logTicks(Math.exp(low), Math.exp(high), room);
  return { at: (x) => inLogs(Math.log(x)), ticks: named(ticks) };
}

function drawAxes(spec, x, y, box, isSlanted) {
  const xTick = ([value, text]) => [
    !spec.x.names &&
      svg("line", { class: "grid", x1: x.at(value), x2: x.at(value), y1: box.top, y2: box.bottom }),
    svg(
      "text",
      {
        "text-anchor": isSlanted ? "end" : "middle",
        transform: `translate(${x.at(value)} ${box.bottom + (isSlanted ? 12 : 16)}) rotate(${isSlanted ? -35 : 0})`,
      },
      text,
    ),
  ];
  const yTick = ([value, text]) => [
    svg("line", { class: "grid", x1: box.left, x2: box.right, y1: y.at(value), y2: y.at(value) }),
    svg("text", { "text-anchor": "end", x: box.left - 6, y: y.at(value) + 4 }, text),
  ];
  const title = (text, transform) => svg("text", { "text-anchor": "middle", transform }, text);
  return [
    x.ticks.map(xTick),
    y.ticks.map(yTick),
    svg("path", {
      class: "grid",
      fill: "none",
      d: `M${box.left} ${box.top}V${box.bottom}H${box.right}`,
    }),
    !isSlanted &&
      title(spec.x.title, `translate(${(box.left + box.right) / 2} ${box.bottom + 34})`),
    title(spec.y.title, `translate(11 ${(box.top + box.bottom) / 2}) rotate(-90)`),
  ];
}

/** Each name goes on the first side of its point that hides nothing, and is left out if none does. */
function drawNames(named, points, box) {
  const taken = points.map((p) => ({ left: p.px - 3, right: p.px + 3, y: p.py + 4, reach: 8 }));
  const names = named.map((p) => p.name);
  return named.map((p) => {
    const text = shortened(p.name, 40, names);
    const width = text.length * letterWidth * 0.92;
    const isFree = (a) =>
      a.left > box.left &&
      a.right < box.right &&
      a.y > box.top + 6 &&
      a.y < box.bottom - 2 &&
      taken.every((b) => a.right < b.left || a.left > b.right || Math.abs(a.y - b.y) > b.reach);
    const sides = p.ring
      ? [
          [-10 - width, 13],
          [10, -7],
          [-10 - width, -7],
          [10, 16],
        ]
      : [
          [-4 - width, -6],
          [6, 14],
          [-4 - width, 14],
        ];
    const spot = sides
      .map(([dx, dy]) => ({ left: p.px + dx, right: p.px + dx + width, y: p.py + dy, reach: 12 }))
      .find(isFree);
    if (!spot) return null;
    taken.push(spot);
    const isLeft = spot.left < p.px;
    const place = {
      x: isLeft ? spot.right : spot.left,
      y: spot.y,
      "text-anchor": isLeft ? "end" : "start",
    };
    return svg("text", { class: "label", ...place }, text);
  });
}

function showTooltip(event, lines) {
  const tooltip = byId("tooltip");
  tooltip.hidden = !lines;
  if (!lines) return;
  setChildren(tooltip, html.b(lines[0]), each("div", lines.slice(1)));
  tooltip.style.left = `${Math.max(0, Math.min(event.clientX + 14, innerWidth - tooltip.offsetWidth - 24))}px`;
  tooltip.style.top = `${Math.min(event.clientY + 14, innerHeight - tooltip.offsetHeight - 8)}px`;
}

function followPointer(chart, points) {
  const ring = chart.appendChild(svg("circle", { class: "ring", r: 0 }));
  const update = (event) => {
    const { left, top } = chart.getBoundingClientRect();
    const distance = (p) => Math.hypot(p.px + left - event.clientX, p.py + top - event.clientY);
    const nearest = points.reduce((a, b) => (distance(b) < distance(a) ? b : a));
    const isNear = event.type === "pointermove" && distance(nearest) < 24;
    fill(ring, { cx: nearest.px, cy: nearest.py, r: isNear ? 9 : 0 }, []);
    showTooltip(event, isNear && nearest.lines());
  };
  fill(chart, { pointermove: update, pointerleave: update }, []);
}

/** `extent` is the points that the axes must span, so that panels side by side share theirs. */
function plot(spec, series, guides, extent, width) {
  const longest = most((spec.x.names ?? []).map((name) => Math.min(18, name.length))) * letterWidth;
  const isSlanted =
    Boolean(spec.x.names) &&
    (longest + 8) * spec.x.names.length > width - margin.left - margin.right;
  const height = 290;
  const bottom = height - (isSlanted ? 22 + 0.58 * longest : margin.bottom);
  const box = { left: margin.left, right: width - margin.right, top: margin.top, bottom };
  const [xs, ys] = ["x", "y"].map((axis) => extent.map((p) => p[axis]));
  const x = scaleFor(spec.x, xs, box.left, box.right, 60);
  const y = scaleFor(spec.y, ys, box.bottom, box.top, 28);

  const placed = (p) => ({ ...p, px: x.at(p.x), py: y.at(p.y) });
  const pixels = (p) => `${x.at(p.x).toFixed(1)} ${y.at(p.y).toFixed(1)}`;
  const drawLine = (kind) => (line) =>
    line.points.length > 0 &&
    svg("path", {
      class: line.dashed ? `${kind} dashed` : kind,
      d: `M${line.points.map(pixels).join("L")}`,
    });
  const points = series.flatMap((one) => one.points.map(placed));
  const size = points.length > 400 ? 0.55 : points.length > 80 ? 0.75 : 1;
  const drawPoint = (mark) => (p) =>
    svg("path", {
      class: "point",
      d: mark,
      "fill-opacity": p.hollow ? 0 : 0.85,
      transform: `translate(${pixels(p)}) scale(${size})`,
    });
  const drawSeries = (one) =>
    svg(
      "g",
      { "data-series": one.index, stroke: one.colour, fill: one.colour },
      one.paths?.map(drawLine("series")),
      one.points.map(drawPoint(one.mark)),
    );
  const names = [...points, ...guides.flatMap((guide) => guide.points.map(placed))].filter(
    (p) => p.name,
  );
  const chart = fill(
    blankChart(),
    { height, viewBox: `0 0 ${width} ${height}`, "aria-label": spec.title },
    [
      drawAxes(spec, x, y, box, isSlanted),
      guides.map(drawLine("guide")),
      // An inner picture cuts off a dashed line that leaves the axes.
      svg("svg", { width, height: box.bottom }, series.map(drawSeries)),
      points
        .filter((p) => p.ring)
        .map((p) => svg("circle", { class: "ring best", cx: p.px, cy: p.py, r: 7.5 })),
      drawNames(names, points, box),
    ],
  );
  if (points.length > 0) followPointer(chart, points);
  return chart;
}
