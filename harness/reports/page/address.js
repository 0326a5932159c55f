// What the page shows is in its address. Controls change the address, and the page follows it.

const FILTERS = ["search", "cases-of", "state", "arch", "tag", "device"];
const LIST_KEYS = [...FILTERS, "view"];
const blank = (keys) => Object.fromEntries(keys.map((key) => [key, ""]));
const NO_PLACE = blank(["cause", "on", "case"]);

// Unlike encodeURIComponent and decodeURIComponent, these accept any text, such as a stray %.
const encoded = (text) => `${new URLSearchParams({ v: text })}`.slice(2)
  .replaceAll("+", "%20").replace(/%2F|%3A/g, decodeURIComponent);
const decoded = (text) => new URLSearchParams(`v=${text.replace(/[+&]/g, encodeURIComponent)}`).get("v");

// `case` is last and takes all the rest, so an id may be typed as it is.
function address() {
  const [, head, id] = location.hash.slice(1).match(/^(.*?)(?:(?:^|&)case=(.*))?$/s);
  const given = Object.fromEntries(new URLSearchParams(head));
  return { ...blank(LIST_KEYS), ...NO_PLACE, ...given, case: decoded(id ?? "") };
}

function fragment(parts) {
  const keys = [...LIST_KEYS, ...Object.keys(NO_PLACE)].filter((key) => parts[key]);
  return `#${keys.map((key) => `${key}=${encoded(parts[key])}`).join("&")}`;
}

const placeOf = (one) => ({ ...NO_PLACE, on: manyArchs ? one.arch : "", case: one.id });

// Without `on`, the architecture on which it did worst.
function caseAt({ case: id, on }) {
  const among = ordered.filter((one) => !on || !one.arch || one.arch === on);
  return among.find((one) => one.id === id) ?? among.find((one) => decoded(one.id) === id);
}

let typingIn = null;

// Changes that are typed into one `control` in a row are one step for Back.
function go(changes, control = null) {
  const next = fragment({ ...address(), ...changes });
  if (control && control === typingIn) history.replaceState(null, "", next);
  else if (next !== fragment(address())) history.pushState(null, "", next);
  typingIn = control;
  showAddress();
}

for (const name of ["popstate", "focusout"]) addEventListener(name, () => { typingIn = null; });

const openCase = (one) => go(placeOf(one));
