// The counts, and the list of cases with its search and filters. Only a page of rows is drawn.

const PAGE = 50;
const ordered = [...cases].sort(worstFirst);
let only = null; // the cases of one cause
let matches = [];

const shareBar = (members) => [...groupBy(members, (one) => one.tone)].map(
  ([tone, found]) => el("span", { class: tone, style: `flex:${found.length}` }));

const caseRow = (one) => el("button", { class: `row ${one.tone}`, click: () => openCase(one) },
  el("span", { class: "pill" }, one.state),
  el("span", {}, el("code", {}, one.id), el("small", {}, joined(...new Set([one.message, one.remark])))),
  el("small", {}, joined(manyArchs && one.arch, one.device, one.seconds && duration(one.seconds))));

function familyRow([name, members]) {
  const counts = [...groupBy(members, (one) => one.state)].map(
    ([state, found]) => `${number(found.length)} ${state}`);
  const toggle = ({ target }) => {
    if (target.childElementCount > 1) return;
    target.append(familyGrid(families.get(name), openCase) ?? caseRow(members[0]));
  };
  return el("details", { class: "family", toggle },
    el("summary", { class: "row" },
      el("span", { class: "bar" }, shareBar(members)), el("code", {}, name), el("small", {}, counts.join(", "))));
}

function showMore() {
  const [list, byFamily] = [byId("list"), byId("view").value === "families"];
  const next = matches.slice(list.childElementCount, list.childElementCount * 2 + PAGE);
  list.append(...next.map(byFamily ? familyRow : caseRow));
  const what = `${byFamily ? "families" : "cases"}${only ? " of one cause" : ""}`;
  byId("shown").textContent = `${number(list.childElementCount)} of ${number(matches.length)} ${what}`;
  byId("more").hidden = list.childElementCount === matches.length;
}

function searchText(one) {
  one.text ??= joined(one.id, one.state, one.label, one.message, one.remark, one.device, one.arch, ...one.tags).toLowerCase();
  return one.text;
}

function refresh() {
  const words = byId("search").value.toLowerCase().split(/\s+/).filter(Boolean);
  const [state, tag, device, view] = ["state", "tag", "device", "view"].map((id) => byId(id).value);
  matches = ordered.filter((one) =>
    (!only || only.has(one)) && (!state || one.state === state) &&
    (!tag || one.tags.includes(tag)) && (!device || one.device === device) &&
    words.every((word) => searchText(one).includes(word)));
  if (view === "slowest") matches.sort((a, b) => b.seconds - a.seconds);
  if (view === "families") matches = [...groupBy(matches, familyOf)];
  byId("list").replaceChildren();
  showMore();
}

function showOnly({ members = null, state = "" }) {
  only = members;
  for (const [id, value] of Object.entries({ search: "", tag: "", device: "", view: "cases", state })) {
    byId(id).value = value;
  }
  refresh();
  byId("cases").scrollIntoView();
}

function offer(id, everything, values) {
  const options = [...new Set(values)].filter(Boolean).sort(natural).map((value) => new Option(printable(value), value));
  byId(id).append(new Option(everything, ""), ...options);
}

offer("state", "Any outcome", cases.map((one) => one.state));
offer("tag", "Any tag", cases.flatMap((one) => one.tags));
offer("device", "Any device", cases.map((one) => one.device));
byId("share").append(...shareBar(ordered));
for (const [state, found] of groupBy(ordered, (one) => one.state)) {
  const waived = found.filter((one) => one.tone === "waived").length;
  const name = found.length > 1 ? state.replace("failure", "failures") : state;
  byId("counts").append(el("button", { class: found[0].tone, click: () => showOnly({ state }) },
    el("b", {}, number(found.length)), ` ${name}`, waived && ` (${number(waived)} waived)`));
}
document.querySelector(".filters").addEventListener("input", () => {
  only = null;
  refresh();
});
byId("more").addEventListener("click", showMore);
byId("cases").hidden = !cases.length;
if (ordered[0]?.tone !== "bad") byId("view").value = "families";
refresh();
