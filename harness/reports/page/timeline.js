// A lane per device: each stay of a case, and what happened to the device.

const EVENT_MARKS = { restart: "↻", quarantine: "⊘", reset: "⟲", lost: "✕", waiting: "…" };
const STAY_TONES = { passed: "passed", known: "known", skipped: "skipped", hang: "hang" };
const [LANE, AXIS] = [22, 20];

function timelineView({ name, lanes, events }) {
  const stays = lanes.flatMap(([, found]) => found);
  const times = [...stays.flatMap(([start, length]) => [start, start + length]), ...events.map((e) => e.time)];
  const begin = times.reduce((a, b) => Math.min(a, b));
  const end = times.reduce((a, b) => Math.max(a, b), begin + 0.01);
  const left = 16 + 7.3 * Math.min(28, Math.max(...lanes.map(([device]) => device.length)));
  const canvas = el("canvas", { role: "img", "aria-label": "Timeline of each device" });
  canvas.style.height = `${lanes.length * LANE + AXIS}px`;
  const x = (time) => left + ((time - begin) / (end - begin)) * (canvas.clientWidth - left - 20);

  function draw() {
    canvas.width = canvas.clientWidth * devicePixelRatio;
    canvas.height = canvas.clientHeight * devicePixelRatio;
    const pen = canvas.getContext("2d");
    const style = getComputedStyle(canvas);
    const ink = (colour, alpha = 1) => {
      pen.fillStyle = style.getPropertyValue(`--${colour}`);
      pen.globalAlpha = alpha;
    };
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = `12px ${style.getPropertyValue("--mono")}`;
    pen.textBaseline = "middle";
    const unit = 10 ** Math.floor(Math.log10((end - begin) / 8));
    const step = unit * [1, 2, 5, 10, 20].find((n) => x(begin + unit * n) - left >= 70 || n === 20);
    for (let time = Math.ceil(begin / step) * step; time <= end; time += step) {
      ink("line");
      pen.fillRect(x(time), 0, 1, lanes.length * LANE + 3);
      ink("muted");
      pen.textAlign = "center";
      pen.fillText(`${+time.toFixed(3)} s`, x(time), lanes.length * LANE + 12);
    }
    lanes.forEach(([device, found], lane) => {
      const top = lane * LANE;
      ink("muted");
      pen.textAlign = "left";
      pen.fillText(printable(device), 0, top + LANE / 2, left - 8);
      const byTone = groupBy(found, ([, , status]) => STAY_TONES[status] ?? "bad");
      for (const tone of ["skipped", "passed", "known", "bad", "hang"]) { // the worst on top
        ink(tone, tone === "passed" ? 0.5 : 1);
        for (const [start, length] of byTone.get(tone) ?? []) {
          const least = tone === "passed" ? 0.5 : 2;
          pen.fillRect(x(start), top + 4, Math.max(x(start + length) - x(start) - 1, least), LANE - 8);
        }
      }
      pen.textAlign = "center";
      for (const event of events.filter((each) => each.device === device)) {
        if (event.kind === "quarantine" || event.kind === "lost") {
          ink("waived", 0.18);
          pen.fillRect(x(event.time), top + 4, x(end) - x(event.time), LANE - 8);
        }
        ink("waived");
        pen.beginPath();
        pen.arc(x(event.time), top + LANE / 2, 8, 0, 2 * Math.PI);
        pen.fill();
        ink("card");
        pen.fillText(EVENT_MARKS[event.kind], x(event.time), top + LANE / 2 + 1);
      }
    });
  }

  const stayAt = ({ offsetX, offsetY }) => {
    const near = (lanes[Math.floor(offsetY / LANE)]?.[1] ?? []).filter(
      ([start, length]) => offsetX >= x(start) - 1 && offsetX <= x(start + length) + 1);
    return near.find(([, , status]) => status !== "passed") ?? near[0];
  };
  const pointed = el("p", { class: "pointed" });
  fill(canvas, {
    mousemove: (event) => {
      const [, length, status, row] = stayAt(event) ?? [];
      pointed.textContent = status ? printable(joined(cases[row]?.id ?? row, status, duration(length))) : "";
      canvas.style.cursor = cases[row] ? "pointer" : "";
    },
    click: (event) => {
      const one = cases[stayAt(event)?.[3]];
      if (one) openCase(one);
    },
  }, []);
  new ResizeObserver(draw).observe(canvas);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw);

  const key = (tone, mark, text) => el("span", { class: tone }, el("b", {}, mark), ` ${text}`);
  return el("div", { class: "card timeline" },
    name && el("h3", {}, el("code", {}, name)),
    canvas,
    pointed,
    el("p", { class: "legend" },
      key("passed", "■", "passed"), key("known", "■", "known"), key("bad", "■", "failed"), key("hang", "■", "hang"),
      [...new Set(events.map((event) => event.kind))].map((kind) => key("waived", EVENT_MARKS[kind], kind))),
    el("ul", { class: "events waived" }, events.slice(0, 500).map((event) => el("li", {},
      el("span", { class: "pill" }, event.kind), " ",
      el("code", {}, `${event.device} at ${duration(event.time)}`), ` ${event.message}`))));
}

for (const timeline of data.timelines) {
  if (!timeline.events.length && !timeline.lanes.some(([, stays]) => stays.length)) continue;
  byId("timelines").hidden = false;
  byId("timelines").append(timelineView(timeline));
}
