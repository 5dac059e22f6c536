// A chart's card: its menus, a panel for each machine on the same axes unless they share one, and its legend.

function legend(looks, hidden, card, redraw) {
  const spotlight = (index) => () => {
    for (const group of card.querySelectorAll("[data-series]"))
      group.classList.toggle("faded", index !== null && group.dataset.series !== String(index));
  };
  const entry = ([name, look]) =>
    html.button(
      {
        "aria-pressed": String(!hidden.has(name)),
        title: "Click to hide or show",
        pointerenter: spotlight(look.index),
        pointerleave: spotlight(null),
        click() {
          if (!hidden.delete(name)) hidden.add(name);
          redraw();
        },
      },
      fill(blankChart(), { viewBox: "-6 -6 12 12", "aria-hidden": "true" }, [
        svg("path", { d: look.mark, fill: look.colour }),
      ]),
      shortened(name, 60, [...looks.keys()]),
    );
  return html.div({ class: "legend" }, [...looks].map(entry));
}

class ChartCard {
  constructor(chart) {
    this.chart = chart;
    this.choices = new Map();
    this.hidden = new Set();
    this.element = html.section({ class: "card", id: chart.name });
  }

  /** Returns whether it has anything to show. */
  prepare(cases) {
    this.cases = cases;
    this.menus = [];
    this.spec = this.chart(cases, (title, options) => this.choose(title, options));
    return Boolean(this.spec);
  }

  /** An option is [value, text], or one text for both. */
  choose(title, choices) {
    const options = choices.map((choice) => (Array.isArray(choice) ? choice : [choice, choice]));
    const [chosen] = options.find(([value]) => value === this.choices.get(title)) ?? options[0];
    const change = (value) => {
      this.choices.set(title, value);
      this.prepare(this.cases);
      this.draw();
      this.element.querySelector(`[aria-label="${title}"]`)?.focus();
    };
    if (options.length > 1) this.menus.push(menu(title, options, chosen, change));
    return chosen;
  }

  /** It must be in the page, to know its width. */
  draw() {
    const { spec } = this;
    const panelOf = (c) => (spec.sharesPanel ? undefined : c.machine);
    const panels = [...groupBy(spec.cases, panelOf)].map(([machine, own]) => ({
      guides: [],
      ...spec.draw(own),
      element: html.div(machine && html.h3(machine)),
    }));
    const names = distinct(panels.flatMap((panel) => panel.series.map((one) => one.name)));
    const looks = new Map(names.map((name, index) => [name, { index, ...lookOf(index) }]));
    if (names.every((name) => this.hidden.has(name))) this.hidden.clear();
    for (const panel of panels) {
      panel.series = panel.series
        .filter((one) => !this.hidden.has(one.name))
        .map((one) => ({ ...one, ...looks.get(one.name) }));
    }
    const extent = panels
      .flatMap((panel) => [...panel.series, ...panel.guides])
      .flatMap((one) => one.points);

    const elements = panels.map((panel) => panel.element);
    setChildren(
      this.element,
      html.div({ class: "card-head" }, html.h2(spec.title), this.menus),
      html.p(spec.note),
      html.div({ class: "panels" }, elements),
      legend(looks, this.hidden, this.element, () => this.draw()),
    );
    const width = Math.max(240, panels[0].element.clientWidth);
    for (const panel of panels)
      panel.element.append(plot(spec, panel.series, panel.guides, extent, width));
  }
}
