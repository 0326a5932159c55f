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

function findingView(finding, label = `${finding.kind}: `) {
  const lines = finding.ir_lines &&
    `lowered IR line${finding.ir_lines.length > 1 ? "s" : ""} ${finding.ir_lines.join(", ")}`;
  const place = joined(finding.launch && `launch ${finding.launch}`, finding.source, finding.op, lines);
  return el("div", { class: "finding" },
    el("dl", {},
      el("dt", { class: "kind" }, el("b", {}, label), finding.message),
      field("Hint", finding.hint, { class: "hint" }),
      field("At", place && el("code", {}, place)),
      field("Detail", block(finding.detail))),
    finding.map && heatMap(finding.map, finding.buffer));
}

function simulationView({ outcome, findings, level }) {
  const title = data.simulations[outcome].replace("{at}", () => level && `, at the ${level} level`);
  return el("div", { class: "simulation" },
    el("p", { class: "caution" }, title),
    findings.map((finding) => findingView(finding)));
}

function blameView(title, { blame_finding: finding, known_bug: bug }) {
  return el("div", { class: "blame waived" },
    el("p", { class: "whose" }, title),
    finding && findingView(finding, ""),
    bug && el("dl", {}, field("Case", [el("code", {}, bug), ", in the catalog"])));
}

function costView(cost) {
  const counts = (byName) =>
    joined(...Object.entries(byName).map(([name, count]) => `${name}\u00a0${number(count)}`));
  return el("div", { class: "cost" },
    el("p", {}, el("b", {}, estimate(cost.cycles)), ". It is not a card's time. The counts are exact."),
    el("dl", {},
      field("Instructions", counts(cost.instructions)),
      field("Bytes", counts(cost.bytes)),
      field("Sync", joined(plural(cost.flags, "flag"), plural(cost.barriers, "barrier"))),
      field("Ops", counts(cost.ops))));
}

const caseLink = (one, ...content) => el("a", { href: fragment(placeOf(one)) }, content);

async function detailView(one) {
  const record = await recordOf(one);
  const tries = record.attempts.map((attempt) => `${attempt.status} on ${attempt.device}`);
  const recorded = record.golden_origin.startsWith("recorded");
  const elsewhere = cases.filter((other) => other.id === one.id && other !== one);
  return el("div", { class: `detail ${one.tone}` },
    el("p", {},
      caseLink(one, el("code", {}, el("b", {}, one.id))), " ", el("span", { class: "pill" }, one.state), " ",
      el("span", { class: "muted" }, joined(
        one.arch, one.device, record.level && `${record.level} level`, one.seconds && duration(one.seconds),
        record.tolerance && `tolerance ${record.tolerance}`, one.toleranceUsed && toleranceUsed(one.toleranceUsed),
        !recorded && record.golden_origin && `golden: ${record.golden_origin}`, one.tags.join(", ")))),
    record.findings.map((finding) => findingView(finding)),
    one.blame && blameView(one.blame, record),
    record.simulation && simulationView(record.simulation),
    el("dl", {},
      field("Gate", one.remark),
      elsewhere.map((other) => field(`On ${other.arch}`, caseLink(other, other.state))),
      field("Reason", record.reason),
      field("Assumed", block(record.assumed.join("\n"))),
      field("Tries", tries.length > 1 && tries.join(", ")),
      field("Golden", recorded && el("span", { class: "caution" }, `${record.golden_origin}, not from a reference`)),
      field("Output", block(record.output)),
      field("Repeat", record.command && commandBox(record.command)),
      field("Cost", record.cost && costView(record.cost))));
}
