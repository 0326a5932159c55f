// Draws a lane for each device: each stay of a case, and what happened to the device.

const EVENT_MARKS = { restart: "↻", quarantine: "⊘", reset: "⟲", lost: "✕", waiting: "…" };
const STAY_TONES = ["skipped", "passed", "clean", "known", "bad", "hang"]; // the worst is painted last
const [BAR, AXIS, RIGHT] = [22, 20, 20];
const stayTone = (status) => (STAY_TONES.includes(status) ? status : "bad");

// Where things are in a picture of this width, which shows the times `from` to `to`.
function timelineLayout(lanes, width, { from, to }) {
  const names = 16 + LETTER * Math.max(...lanes.map(({ device }) => device.length));
  // Names that would take too much of the width stand above their lanes.
  const [left, above] = names > width / 3 ? [12, 14] : [names, 0];
  const pitch = above + BAR;
  const scale = (width - left - RIGHT) / (to - from);
  return {
    from, to, width, left, above, pitch,
    height: lanes.length * pitch,
    x: (time) => left + (time - from) * scale,
    timeAt: (x) => from + (x - left) / scale,
    top: (lane) => lane * pitch + above,
  };
}

function drawTimeline(canvas, lanes, layout, chosen) {
  const { from, to, width, height, left, above, x, top } = layout;
  canvas.style.height = `${height + AXIS}px`;
  canvas.width = width * devicePixelRatio;
  canvas.height = (height + AXIS) * devicePixelRatio;
  const pen = canvas.getContext("2d");
  const style = getComputedStyle(canvas);
  const ink = (colour, alpha = 1) => {
    pen.fillStyle = pen.strokeStyle = style.getPropertyValue(`--${colour}`);
    pen.globalAlpha = alpha;
  };
  const bar = (lane, start, end, least) => {
    const [near, far] = [x(Math.max(start, from)), x(Math.min(end, to))];
    return [near, top(lane) + 4, Math.max(far - near - 1, least), BAR - 8];
  };
  const isInView = ({ start, end }) => start <= to && end >= from;
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = `12px ${style.getPropertyValue("--mono")}`;
  pen.textBaseline = "middle";
  pen.textAlign = "center";

  const unit = 10 ** Math.floor(Math.log10((to - from) / 8));
  const step = unit * [1, 2, 5, 10, 20, 50].find((n) => x(from + unit * n) - left >= 70 || n === 50);
  for (let time = Math.ceil(from / step) * step; time <= to; time += step) {
    ink("line");
    pen.fillRect(x(time), 0, 1, height + 3);
    ink("muted");
    pen.fillText(`${+time.toFixed(4)} s`, x(time), height + 12);
  }
  lanes.forEach(({ device, stays, events }, lane) => {
    const middle = top(lane) + BAR / 2;
    ink("muted");
    pen.textAlign = "left";
    pen.fillText(printable(device), 0, above ? top(lane) - 5 : middle, width);
    pen.textAlign = "center";
    const byTone = groupBy(stays.filter(isInView), (stay) => stay.tone);
    for (const tone of STAY_TONES) {
      const [alpha, least] = tone === "passed" ? [0.5, 0.5] : [1, 2];
      ink(tone, alpha);
      for (const { start, end } of byTone.get(tone) ?? []) pen.fillRect(...bar(lane, start, end, least));
    }
    for (const { kind, time } of events.filter((event) => event.time <= to)) {
      if (kind === "quarantine" || kind === "lost") {
        ink("waived", 0.18);
        pen.fillRect(...bar(lane, time, to, 0));
      }
      if (time < from) continue;
      ink("waived");
      pen.beginPath();
      pen.arc(x(time), middle, 8, 0, 2 * Math.PI);
      pen.fill();
      ink("card");
      pen.fillText(EVENT_MARKS[kind], x(time), middle + 1);
    }
  });
  if (chosen && isInView(chosen)) {
    ink("ink");
    pen.lineWidth = 2;
    pen.strokeRect(...bar(chosen.lane, chosen.start, chosen.end, 2));
  }
}
