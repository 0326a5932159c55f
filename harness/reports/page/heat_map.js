// Where an output is wrong: rows of its last axis, between the guard bands, under the tile grid.

function heatMap(map, buffer) {
  const columns = map.shape.at(-1) ?? 1;
  const rows = map.shape.slice(0, -1).reduce((a, b) => a * b, 1);
  if (!rows || !columns) return null;
  const [left, width, band] = [44, 400, 18];
  const height = Math.min(200, Math.max(28, rows * 14));
  const top = band + 4;
  const x = (column) => left + (Math.min(column, columns) / columns) * width;
  const y = (row) => top + (Math.min(row, rows) / rows) * height;
  const label = (atX, atY, text, anchor, colour = "var(--muted)") =>
    shape("text", { x: atX, y: atY, "text-anchor": anchor, style: `fill:${colour}` }, text);

  const cells = map.wrong.flatMap((counts, down) => counts.map((wrong, across) => {
    if (!wrong) return null;
    const [r0, c0] = [down * map.cell[0], across * map.cell[1]];
    const [r1, c1] = [Math.min(r0 + map.cell[0], rows), Math.min(c0 + map.cell[1], columns)];
    const held = (r1 - r0) * (c1 - c0);
    const span = (from, to) => (to - from > 1 ? `s ${from}–${to - 1}` : ` ${from}`);
    return shape("rect", {
      class: "wrong", x: x(c0), y: y(r0), "shape-rendering": "crispEdges",
      width: Math.max(x(c1) - x(c0), 1.5), height: Math.max(y(r1) - y(r0), 1.5),
      fill: "var(--bad)", "fill-opacity": 0.35 + (0.65 * wrong) / held,
    }, shape("title", {}, `row${span(r0, r1)}, column${span(c0, c1)}: ${wrong} of ${held} wrong`));
  }));

  // Tiles start again in each matrix of a tensor that has more than two axes.
  const edges = (step, period, count, room) => {
    const found = [];
    if (!(step > 0) || (Math.min(step, period) / count) * room < 3) return found;
    for (let start = 0; start < count; start += period) {
      for (let at = 0; at < period; at += step) if (start + at) found.push(start + at);
    }
    return found;
  };
  const [tileRows, tileColumns] = map.tile ?? [];
  const lines = [
    ...edges(tileRows, map.shape.at(-2) ?? 1, rows, height).map((r) => `M${left} ${y(r)}h${width}`),
    ...edges(tileColumns, columns, columns, width).map((c) => `M${x(c)} ${top}v${height}`),
  ];

  // A map without cells is of a store that the simulator refused.
  const verb = map.wrong.length ? "written" : "would be written";
  const guard = (at, written, side) => shape("g", { class: written ? "guard hit" : "guard" },
    shape("rect", {
      x: left, y: at, width, height: band, rx: 3, fill: written ? "var(--bad)" : "none",
      stroke: written ? "none" : "var(--line)", "stroke-dasharray": "4 3",
    }),
    written
      ? label(left + width / 2, at + 13, `${plural(written, "element")} ${verb} ${side}`, "middle", "var(--card)")
      : label(left + width / 2, at + 13, "guard band", "middle"));

  const bottom = top + height + band + 18;
  const wrong = map.wrong.flat().reduce((a, b) => a + b, 0);
  const caption = joined(
    `${buffer ?? "output"} ${map.shape.join("×")}`,
    wrong > 0 && `${number(wrong)} of ${number(rows * columns)} wrong`,
    !map.wrong.length && "not compared: the run ended at this store",
    map.tile && `tiles of ${map.tile.join("×")}`,
  );
  return el("figure", { class: "map" },
    shape("svg", { viewBox: `0 0 ${left + width + 2} ${bottom}`, role: "img", "aria-label": caption },
      guard(0.5, map.before, "before the start"),
      shape("rect", { x: left, y: top, width, height, fill: "var(--well)" }),
      cells,
      shape("path", { class: "tiles", d: lines.join(""), stroke: "var(--ink)", "stroke-opacity": 0.55, fill: "none" }),
      guard(top + height + 4, map.after, "past the end"),
      label(left - 5, top + 10, "0", "end"),
      rows > 1 && label(left - 5, top + height - 1, `${rows - 1}`, "end"),
      label(left, bottom - 2, "0", "start"),
      label(left + width, bottom - 2, `${columns - 1}`, "end")),
    el("figcaption", { style: "text-align:center" }, caption));
}
