// All about one case.

const field = (name, value, attributes = {}) =>
  value ? [el("dt", {}, name), el("dd", attributes, value)] : null;
const block = (text) => text && el("pre", {}, text.trimEnd());

function commandBox(command) {
  const box = block(command);
  const copy = async ({ target }) => {
    getSelection().selectAllChildren(box);
    // A page served over plain HTTP has no clipboard; the selection is then ready for Ctrl-C.
    const copied = await navigator.clipboard?.writeText(command).then(() => true, () => false);
    target.textContent = copied ? "Copied" : "Selected";
  };
  return el("div", { class: "command" }, box, el("button", { click: copy }, "Copy"));
}

function findingView(finding) {
  const lines = finding.ir_lines &&
    `lowered IR line${finding.ir_lines.length > 1 ? "s" : ""} ${finding.ir_lines.join(", ")}`;
  const place = joined(finding.source, finding.op, lines);
  return el("div", { class: "finding" },
    el("dl", {},
      el("dt", { class: "kind" }, el("b", {}, `${finding.kind}: `), finding.message),
      field("Hint", finding.hint, { class: "hint" }),
      field("At", place && el("code", {}, place)),
      field("Detail", block(finding.detail))),
    finding.map && heatMap(finding.map, finding.buffer));
}

function simulationView({ outcome, findings, level }) {
  const title = data.simulations[outcome].replace("{at}", () => level && `, at the ${level} level`);
  return el("div", { class: "simulation" },
    el("p", { class: "caution" }, title),
    findings.map(findingView));
}

async function detailView(one) {
  const record = await recordOf(one);
  const tries = record.attempts.map((attempt) => `${attempt.status} on ${attempt.device}`);
  const recorded = record.golden_origin.startsWith("recorded");
  return el("div", { class: `detail ${one.tone}` },
    el("p", {},
      el("code", {}, el("b", {}, one.id)), " ", el("span", { class: "pill" }, one.state), " ",
      el("span", { class: "muted" }, joined(
        one.arch, one.device, one.seconds && duration(one.seconds),
        record.tolerance && `tolerance ${record.tolerance}`,
        !recorded && record.golden_origin && `golden: ${record.golden_origin}`, one.tags.join(", ")))),
    record.findings.map(findingView),
    record.simulation && simulationView(record.simulation),
    el("dl", {},
      field("Gate", one.remark),
      field("Reason", record.reason),
      field("Tries", tries.length > 1 && tries.join(", ")),
      field("Golden", recorded && el("span", { class: "caution" }, `${record.golden_origin}, not from a reference`)),
      field("Output", block(record.output)),
      field("Repeat", record.command && commandBox(record.command))));
}

// One case above the grid of its family; a click in the grid shows another.
async function explorer(first, members) {
  const holder = el("div", {}, await detailView(first));
  const show = async (one) => holder.replaceChildren(await detailView(one));
  return [holder, familyGrid(families.get(familyOf(first)), show, first, members)].filter(Boolean);
}

async function openCase(one) {
  const dialog = byId("dialog");
  dialog.lastElementChild.replaceChildren(...await explorer(one));
  if (!dialog.open) dialog.showModal();
}

async function openCause(card) {
  if (!card.open || card.dataset.drawn) return;
  card.dataset.drawn = "yes";
  const members = new Set(data.causes[card.dataset.cause].map((index) => cases[index]));
  const [lead] = members;
  const parts = await explorer(lead, members);
  if (members.size > 1) {
    const list = () => showOnly({ members });
    parts.push(el("p", {}, el("button", { click: list }, `List these ${number(members.size)} cases`)));
  }
  card.querySelector(".body").replaceChildren(...parts);
}

for (const card of document.querySelectorAll(".cause")) {
  card.addEventListener("toggle", () => openCause(card));
  openCause(card);
}
byId("dialog").addEventListener("click", ({ target, offsetX: x, offsetY: y }) => {
  const outside = x < 0 || y < 0 || x > target.offsetWidth || y > target.offsetHeight;
  if (target.id === "dialog" && outside) target.close();
});
