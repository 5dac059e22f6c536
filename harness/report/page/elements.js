// Small helpers. Whatever comes from the report enters the page as a text node, and never as markup.

const byId = (id) => document.getElementById(id);
const blankChart = () => byId("blank-chart").content.firstChild.cloneNode();
const svgNamespace = blankChart().namespaceURI;

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== undefined) element.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) if (child || child === 0) element.append(child);
  return element;
}
function htmlElement(tag, ...content) {
  const attributes = content[0]?.constructor === Object ? content.shift() : {};
  return fill(document.createElement(tag), attributes, content);
}
/** `html.div(…)` and so on. Each takes any attributes first, and then children. */
const html = new Proxy({}, { get: (_, tag) => htmlElement.bind(null, tag) });
/** An element of that tag around each item. */
const each = (tag, items) => items.map((item) => html[tag](item));
const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS(svgNamespace, tag), attributes, children);

function setChildren(element, ...children) {
  element.replaceChildren();
  fill(element, {}, children);
}

/** A menu of [value, text] pairs, which gives `change` the value itself. */
function menu(label, options, chosen, change) {
  const onChange = (event) => change(options[event.target.selectedIndex][0], event.target);
  const option = ([value, text]) =>
    html.option({ selected: value === chosen ? "" : undefined }, text);
  return html.select({ "aria-label": label, change: onChange }, options.map(option));
}

function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
}

const distinct = (items) => [...new Set(items)];
const isPositive = (x) => Number.isFinite(x) && x > 0;
const least = (numbers) => numbers.reduce((a, b) => Math.min(a, b), Infinity);
const most = (numbers) => numbers.reduce((a, b) => Math.max(a, b), -Infinity);
const naturally = new Intl.Collator("en", { numeric: true }).compare;
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
/** At most `length` characters, among them where the text parts from the most alike of `others`. */
function shortened(text, length, others) {
  if (text.length <= length) return text;
  const shared = (other) => text.split("").findIndex((letter, i) => letter !== other[i]);
  const differs = others.reduce((most, other) => Math.max(most, shared(other)), 0);
  if (differs < length - 6) return text.slice(0, length - 1) + "…";
  const head = Math.floor(length / 4);
  const rest = text.slice(Math.min(differs - 4, text.length - (length - head - 1)));
  return `${text.slice(0, head)}…${shortened(rest, length - head - 1, [])}`;
}

/** Three significant digits. */
function figure(x) {
  if (!Number.isFinite(x)) return "";
  if (x !== 0 && (Math.abs(x) < 0.001 || Math.abs(x) >= 1e6))
    return x.toExponential(1).replace("+", "");
  return Math.abs(x) >= 999.5 || x === 0 ? x.toFixed(0) : x.toPrecision(3);
}

function bytesText(bytes) {
  const power = Math.max(0, Math.min(4, Math.floor(Math.log2(bytes) / 10)));
  return `${Number((bytes / 1024 ** power).toPrecision(3))} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}
