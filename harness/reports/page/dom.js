// Users' text reaches the page only as text nodes and attribute values, never as markup.

const UNPRINTABLE = /[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]/g;

function printable(text) {
  return String(text).replaceAll("\r\n", "\n").replace(UNPRINTABLE, (mark) => {
    const code = mark.charCodeAt(0).toString(16);
    return code.length > 2 ? `\\u${code}` : `\\x${code.padStart(2, "0")}`;
  });
}

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else node.setAttribute(name, printable(value));
  }
  for (const child of children.flat(Infinity)) {
    if (child) node.append(child instanceof Node ? child : printable(child));
  }
  return node;
}

const el = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);
const shape = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const byId = (id) => document.getElementById(id);
const number = (value) => value.toLocaleString("en");
const plural = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
const duration = (s) => (s < 1 ? `${+(s * 1000).toPrecision(3)} ms` : `${+s.toFixed(1)} s`);
const natural = new Intl.Collator("en", { numeric: true }).compare;
const joined = (...parts) => parts.filter(Boolean).join(" · ");
const clamp = (value, least, most) => Math.max(least, Math.min(value, most));
const distinct = (items) => [...new Set(items)];
const option = (value, text = value) => new Option(printable(text), value);
const legendKey = (tone, mark, text) => el("span", { class: tone }, el("b", {}, mark), ` ${text}`);
const LETTER = 7.3; // pixels, in the 12 px monospaced font

// Each action is named by its key, such as "Home" or "Shift+ArrowLeft".
function onKeys(node, actions) {
  node.addEventListener("keydown", (event) => {
    const action = (event.shiftKey && actions[`Shift+${event.key}`]) || actions[event.key];
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action(event);
  });
}

function groupBy(items, key) {
  const groups = new Map();
  for (const item of items) {
    const name = key(item);
    if (groups.has(name)) groups.get(name).push(item);
    else groups.set(name, [item]);
  }
  return groups;
}
