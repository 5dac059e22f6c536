// The charts. Each gets the filtered cases and `choose`, which adds a menu and returns its value.
// It returns nothing if it has nothing to show, and else its axes and `draw`, which makes the
// series and guides of one machine's cases.

const point = (c, x, y, more) => ({ x, y, lines: () => summaryLines(c), ...more });
const byX = (a, b) => a.x - b.x;
const seriesOf = (cases, nameOf, make) =>
  [...groupBy(cases, nameOf)].map(([name, own]) => ({ name, ...make(own) }));

/** A menu of the groups that `names` make. First come those on most machines, and of those by `worth`. */
function chooseGroup(cases, names, choose, title, worth = (group) => group.length) {
  const groups = groupBy(cases, labeller(cases, names, names.slice(-1)));
  const ranked = [...groups]
    .map(([name, own]) => [name, valuesOf(own, "machine").length, worth(own)])
    .sort((a, b) => b[1] - a[1] || b[2] - a[2])
    .map(([name]) => name);
  return groups.get(choose(title, ranked));
}

/** Where `auto` chose different variants, a gap between series may be theirs, so names say so. */
function withVariants(cases, nameOf) {
  const chosen = (some) =>
    distinct(some.filter((c) => c.axis.variant === "auto").map((c) => c.variant));
  if (chosen(cases).length < 2) return nameOf;
  const variants = new Map([...groupBy(cases, nameOf)].map(([name, own]) => [name, chosen(own)]));
  return (c) => {
    const own = variants.get(nameOf(c));
    return nameOf(c) + (own.length > 0 ? ` (${own.join(" or ")})` : "");
  };
}

/** The first of `names` that make at most `limit` series, and so can each have a look of their own. */
function seriesNamer(cases, names, fallback, limit = 12) {
  const kept = [];
  for (const name of varying(cases, distinct(names))) {
    if (distinct(cases.map((c) => label(c, [...kept, name]))).length <= limit) kept.push(name);
  }
  return withVariants(cases, (c) => label(c, kept) || label(c, fallback));
}

function timeByShape(all, choose) {
  const timed = all.filter(isTimed);
  if (timed.length === 0) return null;
  const kindOf = (c) => (c.model ? "whole models" : c.coeffs ? "matrix kernels" : "element-wise");
  const kind = choose("Kind of kernel", distinct(timed.map(kindOf)));
  let cases = timed.filter((c) => kindOf(c) === kind);
  // Lines for every setting would hide each other, so a large sweep shows one method at a time.
  const lineAxes = allBut("shape");
  if (distinct(cases.map((c) => label(c, lineAxes))).length > 12)
    cases = chooseGroup(cases, ["coeffs", "steps", "normalize", "settings"], choose, "Method");

  const work = (c) => (c.elements ?? 0) * (c.coeffs && c.shape ? Math.min(...c.shape) : 1);
  const names = distinct([...cases].sort((a, b) => work(a) - work(b)).map((c) => c.axis.shape));
  const mainAxes = ["machine", "kernel", "device", "impl", "variant", "dtype"];
  const nameOf = seriesNamer(cases, [...mainAxes, ...lineAxes], ["kernel"]);
  const place = (c) => point(c, names.indexOf(c.axis.shape), c.time_ms.median);
  return {
    cases,
    sharesPanel: true,
    title: "Time against shape",
    note: "The median time of one call, with the shapes in order of their work.",
    x: { title: kind === "whole models" ? "model" : "shape", names },
    y: { title: "milliseconds" },
    draw: (own) => ({
      series: seriesOf(own, nameOf, (some) => ({
        points: some.map(place),
        paths: [...groupBy(some, (c) => label(c, lineAxes)).values()].map((line) => ({
          points: line.map(place).sort(byX),
        })),
      })),
    }),
  };
}

/** The cases that no other beats in both time and error. An error within 1% is a tie. */
function bestTradeOffs(cases, errorOf) {
  const best = [];
  for (const c of [...cases].sort((a, b) => a.time_ms.median - b.time_ms.median)) {
    if (best.length === 0 || errorOf(c) < 0.99 * errorOf(best.at(-1))) best.push(c);
  }
  return best;
}

function accuracyByTime(all, choose) {
  const having = (measure) => all.filter((c) => isTimed(c) && isPositive(c.accuracy?.[measure]));
  const measures = ["polar_error", "orthogonality_error", "arithmetic_error"].filter(
    (m) => having(m).length > 0,
  );
  if (measures.length === 0) return null;
  const options = measures.map((m) => [m, m.replace("_", " ")]);
  const measure = choose("Measure", options);
  const errorOf = (c) => c.accuracy[measure];
  // A trade-off is between ways to do the same work.
  const work = ["kernel", "device", "shape", "input"];
  const cases = chooseGroup(having(measure), work, choose, "Work");
  const nameOf = seriesNamer(cases, ["coeffs", "dtype", "impl", "variant", "normalize"], ["impl"]);
  return {
    cases,
    title: "Accuracy against time",
    note: `On ${label(cases[0], ["shape", "input"])}. Ringed are the best trade-offs: nothing is both faster and more accurate.`,
    x: { title: "milliseconds" },
    y: { title: measure.replace("_", " ") },
    draw(own) {
      const best = bestTradeOffs(own, errorOf);
      const fullName = labeller(best.length > 1 ? best : own, axisNames, ["impl"]);
      const markOf = (c) => best.includes(c) && { ring: true, name: fullName(c) };
      const place = (c) => point(c, c.time_ms.median, errorOf(c), markOf(c));
      const stairs = best.flatMap((c, i) =>
        [best[i - 1] ?? c, c].map((level) => ({ x: c.time_ms.median, y: errorOf(level) })),
      );
      return {
        series: seriesOf(own, nameOf, (some) => ({ points: some.map(place) })),
        guides: best.length > 1 ? [{ points: stairs, dashed: true }] : [],
      };
    },
  };
}

/** A case's own last step wins over the way there of a longer one, whose schedule may differ. */
function errorsByStep(cases, measure) {
  const errors = new Map();
  const longestLast = [...cases].sort((a, b) => a.steps - b.steps);
  for (const c of longestLast)
    c.by_step?.[measure]?.forEach((error, i) => errors.set(i + 1, error));
  for (const c of longestLast)
    if (c.accuracy?.[measure] !== undefined) errors.set(c.steps, c.accuracy[measure]);
  return [...errors]
    .filter(([, y]) => isPositive(y))
    .map(([x, y]) => ({ x, y }))
    .sort(byX);
}

function errorByStep(all, choose) {
  const judged = all.filter(
    (c) => !isWrong(c) && Number.isInteger(c.steps) && errorsByStep([c], "polar_error").length > 0,
  );
  if (judged.length === 0) return null;
  const spread = (group) =>
    distinct(group.map((c) => label(c, ["coeffs", "dtype", "steps"]))).length;
  const method = ["kernel", "device", "impl", "variant", "normalize", "settings"];
  const cases = chooseGroup(judged, [...method, "shape", "input"], choose, "Input", spread);
  const nameOf = withVariants(cases, (c) => label(c, ["coeffs", "dtype"]));
  const hasOneCount = errorsByStep(cases, "polar_error").length === 1;
  return {
    cases,
    title: "Error by step count",
    note:
      `On ${label(cases[0], ["shape", "input"])}. ` +
      (hasOneCount
        ? "Sweep --steps 1:8 to see the whole curve."
        : "Dashed is the same set in exact arithmetic.") +
      (all.some(isWrong) ? " Cases that failed or diverged are left off." : ""),
    x: { title: "Newton-Schulz steps", whole: true },
    y: { title: "polar error" },
    draw: (own) => ({
      series: seriesOf(own, nameOf, (some) => {
        const lines = (p) => () => [
          nameOf(some[0]),
          `${counted(p.x, "step")}: polar error ${figure(p.y)}`,
        ];
        const points = errorsByStep(some, "polar_error").map((p) => ({ ...p, lines: lines(p) }));
        return {
          points,
          paths: [{ points }, { points: errorsByStep(some, "method_error"), dashed: true }],
        };
      }),
    }),
  };
}

function response(all, choose) {
  const measured = all.filter((c) => Array.isArray(c.response?.input));
  if (measured.length === 0) return null;
  const worstFirst = measured.toSorted((a, b) => (b.status === "fail") - (a.status === "fail"));
  const options = worstFirst.map((c, i) => [String(i), `${c.status}: ${c.probe ?? ""} ${c.id}`]);
  const shown = worstFirst[Number(choose("Case", options))];
  const isMatrix = Number.isInteger(shown.steps);
  const curve = (name) => {
    const points = shown.response.input
      .map((x, i) => ({ x, y: shown.response[name][i] }))
      .filter((p) => Number.isFinite(p.x) && Number.isFinite(p.y))
      .map((p) => ({ ...p, lines: () => [name, `${figure(p.x)} gives ${p.y.toPrecision(5)}`] }));
    return { name, points, paths: [{ points, dashed: name === "exact" }] };
  };
  const rates = [
    ["learning rate", shown.response.lr],
    ["weight decay", shown.response.weight_decay],
  ]
    .filter(([, ratio]) => Number.isFinite(ratio))
    .map(([name, ratio]) => ` Its ${name} is ${ratio.toFixed(4)} times the given one.`);
  return {
    cases: [shown],
    title: "Response",
    note: `What the kernel does to inputs of each size, beside the exact answer.${rates.join("")}`,
    x: { title: isMatrix ? "normalised singular value" : "exact change", linear: !isMatrix },
    y: { title: isMatrix ? "singular value of the result" : "change of a parameter", linear: true },
    draw: () => ({ series: [curve("exact"), curve("measured")] }),
  };
}
