// The timeline of a run's devices, with its zoom, pointer and keys.

const SHORTEST_VIEW = 0.01; // seconds

function lanesOf({ lanes, events }) {
  return lanes.map(([device, found], lane) => ({
    device,
    events: events.filter((event) => event.device === device),
    stays: found
      .map(([start, length, status, row]) => ({ start, end: start + length, status, row, lane, tone: stayTone(status) }))
      .sort((a, b) => a.start - b.start),
  }));
}

const isTrouble = (stay) => stay.tone === "bad" || stay.tone === "hang";

function timelineView(timeline) {
  const { name, events } = timeline;
  const lanes = lanesOf(timeline);
  const stays = lanes.flatMap((lane) => lane.stays).sort((a, b) => a.start - b.start);
  const times = [...stays.flatMap(({ start, end }) => [start, end]), ...events.map(({ time }) => time)];
  const begin = times.reduce((a, b) => Math.min(a, b));
  const whole = times.reduce((a, b) => Math.max(a, b), begin + SHORTEST_VIEW) - begin;
  let [from, span, chosen] = [begin, whole, null];

  const canvas = el("canvas", { tabindex: 0, role: "application", "aria-label": "Timeline of each device" });
  const pointed = el("p", { class: "pointed", "aria-live": "polite" });
  const range = el("output");
  const slider = el("input", {
    type: "range", min: 0, max: 1, step: "any", "aria-label": "Move in time",
    input: () => show(begin + slider.value * (whole - span), span),
  });
  const layout = () => timelineLayout(lanes, canvas.clientWidth, { from, to: from + span });
  const draw = () => drawTimeline(canvas, lanes, layout(), chosen);

  function show(start, length) {
    span = length;
    from = clamp(start, begin, begin + whole - span);
    slider.disabled = span === whole;
    slider.value = (from - begin) / (whole - span) || 0;
    range.textContent = `${+from.toFixed(3)} to ${+(from + span).toFixed(3)} s`;
    draw();
  }

  // The time `fixed` keeps its place in the picture.
  function zoom(factor, fixed = clamp(chosen?.start ?? from + span / 2, from, from + span)) {
    const length = clamp(span / factor, SHORTEST_VIEW, whole);
    show(fixed - ((fixed - from) * length) / span, length);
  }

  function describe(stay) {
    const text = stay && joined(
      cases[stay.row]?.id ?? stay.row, `${stay.status} on ${lanes[stay.lane].device}`, duration(stay.end - stay.start));
    pointed.textContent = printable(text ?? "");
  }

  function choose(stay) {
    if (!stay) return;
    chosen = stay;
    describe(stay);
    const isInView = stay.end >= from && stay.start <= from + span;
    show(isInView ? from : stay.start - span / 2, span);
  }

  const open = (stay) => cases[stay?.row] && openCase(cases[stay.row]);

  function stayAt({ offsetX, offsetY }) {
    const { x, left, pitch } = layout();
    if (offsetX < left - 3) return undefined;
    const within = (margin) => (lanes[Math.floor(offsetY / pitch)]?.stays ?? []).filter(
      ({ start, end }) => offsetX >= x(start) - margin && offsetX <= x(end) + margin);
    return within(1).find(isTrouble) ?? within(0)[0] ?? within(3)[0];
  }

  const current = () => chosen ?? stays.find(isTrouble) ?? stays[0];
  const inLane = (step) => () => {
    const found = lanes[current()?.lane]?.stays ?? [];
    choose(found[found.indexOf(current()) + step]);
  };
  const toTrouble = (step) => () => {
    const found = stays.filter((stay) => isTrouble(stay) || stay === chosen);
    choose(found[found.indexOf(chosen) + step]);
  };
  const toLane = (step) => () => {
    const used = lanes.filter((lane) => lane.stays.length);
    const found = used[used.indexOf(lanes[current()?.lane]) + step]?.stays ?? [];
    choose(found.find(({ end }) => end > current().start) ?? found.at(-1));
  };
  const [zoomIn, zoomOut, showAll] = [() => zoom(2), () => zoom(0.5), () => show(begin, whole)];
  onKeys(canvas, {
    ArrowLeft: inLane(-1), ArrowRight: inLane(1), ArrowUp: toLane(-1), ArrowDown: toLane(1),
    "Shift+ArrowLeft": toTrouble(-1), "Shift+ArrowRight": toTrouble(1),
    Enter: () => open(chosen), "+": zoomIn, "=": zoomIn, "-": zoomOut, 0: showAll,
  });
  fill(canvas, {
    focus: () => canvas.matches(":focus-visible") && choose(current()),
    mousemove: (event) => {
      const stay = stayAt(event);
      describe(stay ?? chosen);
      canvas.style.cursor = cases[stay?.row] ? "pointer" : "";
    },
    click: (event) => {
      const stay = stayAt(event);
      choose(stay);
      open(stay);
    },
    wheel: (event) => {
      if (!event.ctrlKey) return; // a pinch on a touchpad also comes with Ctrl
      event.preventDefault();
      zoom(2 ** (-event.deltaY / 100), layout().timeAt(event.offsetX));
    },
  }, []);
  new ResizeObserver(() => requestAnimationFrame(draw)).observe(canvas);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw);
  queueMicrotask(showAll); // by then it is in the page, and has a width

  const tones = new Set(stays.map((stay) => stay.tone));
  return el("div", { class: "card timeline" },
    name && el("h3", {}, el("code", {}, name)),
    el("div", { class: "zoom" },
      el("button", { click: zoomIn }, "Zoom in"), el("button", { click: zoomOut }, "Zoom out"),
      el("button", { click: showAll }, "All"), slider, range),
    canvas,
    pointed,
    el("p", { class: "legend" },
      STAY_TONES.filter((tone) => tones.has(tone)).map((tone) => legendKey(tone, "■", tone.replace("bad", "failed"))),
      distinct(events.map((event) => event.kind)).map((kind) => legendKey("waived", EVENT_MARKS[kind], kind))),
    el("p", { class: "keys" },
      "Arrows choose a case, Shift with ← or → a failure, and Enter opens it. + and − zoom, as does Ctrl with the wheel."),
    el("ul", { class: "events waived" }, events.slice(0, 500).map((event) => el("li", {},
      el("span", { class: "pill" }, event.kind), " ",
      el("code", {}, `${event.device} at ${duration(event.time)}`), ` ${event.message}`))));
}

for (const timeline of data.timelines) {
  if (!timeline.events.length && !timeline.lanes.some(([, stays]) => stays.length)) continue;
  byId("timelines").hidden = false;
  byId("timelines").append(timelineView(timeline));
}
