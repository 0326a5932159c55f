// The pass and fail grid over a family's parameters.

const MARKS = { bad: "✕", waived: "w", known: "k", passed: "✓", skipped: "–" };
const [MOST_COLUMNS, MOST_ROWS] = [48, 80];

function familyGrid(family, show, current, members) {
  const valuesOf = (name) => [...new Set(family.map((one) => one.params[name] ?? ""))];
  const names = [...new Set(family.flatMap((one) => Object.keys(one.params)))]
    .map((name) => [name, valuesOf(name)])
    .filter(([, values]) => values.length > 1);
  if (!names.length) return null;
  const [across, allColumns] = names.reduce((a, b) => (b[1].length > a[1].length ? b : a));
  const down = names.map(([name]) => name).filter((name) => name !== across);
  const column = (one) => one.params[across] ?? "";
  const rowValues = (one) => down.map((name) => one.params[name] ?? "");
  const row = (one) => rowValues(one).join("\n");

  // A grid that is too large keeps the rows and columns of the worst cases.
  const ranked = [...(current ? [current] : []), ...[...family].sort(worstFirst)];
  const kept = (key, most) => [...new Set(ranked.map(key))].slice(0, most).sort(natural);
  const [columns, rows] = [kept(column, MOST_COLUMNS), kept(row, MOST_ROWS)];
  const byRow = groupBy(family, row);

  const cell = (one) => el("button", {
    class: `${one.tone}${members && one.tone === "bad" && !members.has(one) ? " other" : ""}`,
    title: `${one.id}: ${joined(one.state, one.message)}`,
    ...(one === current && { "aria-current": "true" }),
    click: ({ target }) => {
      target.closest("table").querySelector("[aria-current]")?.removeAttribute("aria-current");
      target.setAttribute("aria-current", "true");
      show(one);
    },
  }, MARKS[one.tone]);
  const line = (key) => {
    const byColumn = groupBy(byRow.get(key), column);
    return el("tr", {},
      rowValues(byRow.get(key)[0]).map((value) => el("th", {}, value)), el("th"),
      columns.map((value) => el("td", {}, byColumn.get(value)?.map(cell))));
  };
  const isCut = columns.length < allColumns.length || rows.length < byRow.size;
  return el("div", { class: "grid" },
    el("table", {},
      el("thead", {}, el("tr", {},
        [...down, `${across} →`].map((name) => el("th", { class: "name" }, name)),
        columns.map((value) => el("th", {}, value)))),
      el("tbody", {}, rows.map(line))),
    isCut && el("p", { class: "muted" },
      `The worst ${rows.length} of ${number(byRow.size)} rows and ${columns.length} of ${number(allColumns.length)} columns.`));
}
