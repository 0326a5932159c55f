// The outcomes of families over their parameters. Columns that do not fit go on in another table.

const MARKS = { bad: "✕", waived: "w", known: "k", clean: "c", passed: "✓", skipped: "–" };
const [TABLE_ROWS, FIRST_CELLS] = [100, 2000];
const valueOf = (one, name) => one.params[name] ?? "";

// The parameter with the most values goes across, and the others that vary go down.
function axesOf(family) {
  const varying = distinct(family.flatMap((one) => Object.keys(one.params)))
    .map((name) => ({ name, count: new Set(family.map((one) => valueOf(one, name))).size }))
    .filter(({ count }) => count > 1);
  const across = [...varying].sort((a, b) => b.count - a.count)[0]?.name;
  return { across, down: varying.map(({ name }) => name).filter((name) => name !== across) };
}

function tablesOf(name, width) {
  const family = families.get(name);
  const { across, down } = axesOf(family);
  const widthOf = (text) => Math.max(29, text.length * LETTER + 11);
  const headWidth = (key) => family.reduce((most, one) => Math.max(most, widthOf(valueOf(one, key))), widthOf(key));
  const heads = down.reduce((sum, key) => sum + headWidth(key), widthOf(`${across} →`));
  const room = Math.max(width - heads, width / 3);

  const byColumn = groupBy(family, (one) => valueOf(one, across));
  const bands = [];
  let used = Infinity;
  for (const value of [...byColumn.keys()].sort(natural)) {
    if (used + widthOf(value) > room) {
      bands.push([]);
      used = 0;
    }
    bands.at(-1).push(value);
    used += widthOf(value);
  }
  return bands.flatMap((columns) => {
    const inBand = columns.flatMap((value) => byColumn.get(value));
    const byRow = groupBy(inBand, (one) => down.map((key) => valueOf(one, key)).join("\n"));
    const rows = [...byRow.keys()].sort(natural).map((key) => byRow.get(key));
    const tables = [];
    while (rows.length) tables.push({ name, across, down, columns, rows: rows.splice(0, TABLE_ROWS) });
    return tables;
  });
}

function tableView({ name, across, down, columns, rows }, cell, hasCaption) {
  const line = (row) => {
    const byColumn = groupBy(row, (one) => valueOf(one, across));
    return el("tr", {},
      down.map((key) => el("th", {}, valueOf(row[0], key))), across && el("th"),
      columns.map((value) => el("td", {}, byColumn.get(value)?.map(cell))));
  };
  const table = el("table", {},
    across && el("thead", {}, el("tr", {},
      [...down, `${across}\u00a0→`].map((key) => el("th", { class: "name" }, key)),
      columns.map((value) => el("th", {}, value)))),
    el("tbody", {}, rows.map(line)));
  return el("figure", {}, hasCaption && el("figcaption", { title: name }, name.split("::").at(-1)), table);
}

// Of a very large grid, the tables with the current case and with failures are drawn first.
function firstTables(tables, current) {
  const rank = (found) => 2 * found.includes(current) + found.some((one) => one.tone === "bad");
  const ranked = tables.map((table) => ({ table, found: table.rows.flat() }))
    .map(({ table, found }) => ({ table, size: found.length, rank: rank(found) }))
    .sort((a, b) => b.rank - a.rank);
  const kept = new Set();
  let cells = 0;
  for (const { table, size } of ranked) {
    if (cells >= FIRST_CELLS) break;
    kept.add(table);
    cells += size;
  }
  return tables.filter((table) => kept.has(table));
}

// Tab stops at one cell, and the arrows reach the others.
function moveByArrows(box) {
  const along = (step) => ({ target }) => {
    const cells = [...box.querySelectorAll("button")];
    cells[cells.indexOf(target) + step]?.focus();
  };
  const upOrDown = (step) => ({ target }) => {
    const rows = [...box.querySelectorAll("tbody tr")];
    const row = rows[rows.indexOf(target.closest("tr")) + step];
    const inColumn = row?.cells[target.parentElement.cellIndex]?.querySelector("button");
    (inColumn ?? row?.querySelector("button"))?.focus();
  };
  onKeys(box, { ArrowLeft: along(-1), ArrowRight: along(1), ArrowUp: upOrDown(-1), ArrowDown: upOrDown(1) });
  box.addEventListener("focusin", ({ target }) => setTabStop(box, target));
}

function setTabStop(box, cell) {
  box.querySelector("[tabindex='0']")?.setAttribute("tabindex", -1);
  cell.setAttribute("tabindex", 0);
}

// `faint` says which cases are drawn faintly, and `faintText` what that means.
function gridView(names, choose, faint = () => false, faintText = "") {
  const all = names.flatMap((name) => families.get(name));
  const buttons = new Map();
  let [current, width, isWhole] = [null, 0, false];

  function cell(one) {
    const title = `${one.id}: ${joined(one.state, one.message)}`;
    const classes = faint(one) ? `${one.tone} other` : one.tone;
    buttons.set(one, el("button", { class: classes, title, "aria-label": title, tabindex: -1, click: () => choose(one) },
      MARKS[one.tone]));
    return buttons.get(one);
  }

  function draw() {
    const tables = names.flatMap((name) => tablesOf(name, width - 20)); // less a scroll bar
    const drawn = isWhole ? tables : firstTables(tables, current);
    buttons.clear();
    box.replaceChildren(...drawn.map((table) => tableView(table, cell, names.length > 1)));
    setTabStop(box, box.querySelector("button"));
    box.classList.toggle("whole", isWhole);
    rest.hidden = buttons.size === all.length && box.scrollHeight <= box.clientHeight;
    if (current) mark(current);
  }

  function mark(one) {
    current = one;
    if (!width || !all.includes(one)) return;
    const button = buttons.get(one);
    if (!button) return draw();
    box.querySelector("[aria-current]")?.removeAttribute("aria-current");
    button.setAttribute("aria-current", "true");
    setTabStop(box, button);
    const [inner, outer] = [button, box].map((node) => node.getBoundingClientRect());
    if (inner.bottom <= outer.top || inner.top >= outer.bottom) box.scrollTop += inner.top - outer.top - outer.height / 2;
  }

  const box = el("div", { class: "tables" });
  const showWhole = () => {
    isWhole = true;
    draw();
    box.querySelector("[tabindex='0']").focus({ preventScroll: true });
  };
  const rest = el("button", { hidden: "", click: showWhole },
    `Show all ${number(all.length)} cases`, names.length > 1 && ` of ${number(names.length)} families`);
  const keys = [...groupBy([...all].sort(worstFirst), (one) => one.tone)].map(
    ([tone, found]) => legendKey(tone, MARKS[tone], statesOf(tone, found)));
  const someFaint = all.find(faint);
  const node = el("div", { class: "grid" },
    box,
    el("p", { class: "legend" }, keys, someFaint && legendKey(`${someFaint.tone} other`, "■", `faint: ${faintText}`), rest));
  moveByArrows(box);
  const fit = () => {
    if (!node.offsetWidth || node.offsetWidth === width) return;
    width = node.offsetWidth;
    draw();
  };
  // Drawing changes the node's height, which an observer may not do in its own call.
  new ResizeObserver(() => requestAnimationFrame(fit)).observe(node);
  queueMicrotask(fit); // by then the caller has put it in the page
  return { node, mark };
}

function statesOf(tone, found) {
  if (tone === "waived") return "waived";
  return distinct(found.map((one) => one.state)).join(", ");
}
