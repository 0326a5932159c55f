// The counts, and the list of cases with its bar of filters. Only a page of rows is drawn.

// A view with `by` sorts by that field, largest first, and `figure` shows it in each row.
const VIEWS = new Map([
  ["cases", { title: "Worst first" }],
  ["slowest", { title: "Slowest first", by: "seconds" }],
  ["cycles", { title: "Most cycles first (estimate)", by: "cycles", figure: estimate }],
  ["tolerance", { title: "Most tolerance used first", by: "toleranceUsed", figure: toleranceUsed }],
  ["families", { title: "By family" }],
].filter(([, { by }]) => !by || cases.some((one) => one[by])));
const USUAL_VIEW = ordered[0]?.tone === "bad" ? "cases" : "families";
const [CASES_PER_PAGE, FAMILIES_PER_PAGE] = [50, 500];
let listed = { key: null, view: USUAL_VIEW, items: [] };

const shareBar = (members) => [...groupBy(members, (one) => one.tone)].map(
  ([tone, found]) => el("span", { class: tone, style: `flex:${found.length}` }));

function caseRow(one) {
  const { by, figure } = VIEWS.get(listed.view);
  let measure = one.seconds && duration(one.seconds);
  if (figure) measure = one[by] && figure(one[by]);
  return el("button", { class: `row ${one.tone}`, click: () => openCase(one) },
    el("span", { class: "pill" }, one.state),
    el("span", {}, el("code", {}, one.id), el("small", {}, joined(...new Set([one.blame, one.message, one.remark])))),
    el("small", {}, joined(manyArchs && one.arch, triesOf(one) || one.device, measure)));
}

function familyRow([name, members]) {
  if (families.get(name).length === 1) return caseRow(members[0]);
  const counts = [...groupBy(members, (one) => one.state)].map(
    ([state, found]) => `${number(found.length)} ${state}`);
  const reasons = distinct(members.filter((one) => one.tone === "known").map((one) => one.message));
  const toggle = ({ target }) => {
    if (target.childElementCount > 1) return;
    const found = new Set(members);
    target.append(gridView([name], openCase, (one) => !found.has(one), "left out by the filters").node);
  };
  return el("details", { class: "family", toggle },
    el("summary", { class: "row" },
      el("span", { class: "bar" }, shareBar(members)),
      el("span", {}, el("code", {}, name), el("small", {}, joined(...reasons.slice(0, 3)))),
      el("small", {}, counts.join(", "))));
}

function showMore() {
  const [list, { items, view }] = [byId("list"), listed];
  const [row, page, noun] = view === "families"
    ? [familyRow, FAMILIES_PER_PAGE, "families"]
    : [caseRow, CASES_PER_PAGE, "cases"];
  list.append(...items.slice(list.childElementCount, list.childElementCount * 2 + page).map(row));
  byId("shown").textContent = `${number(list.childElementCount)} of ${number(items.length)} ${noun}`;
  byId("more").hidden = list.childElementCount === items.length;
}

function showFilter(key, value) {
  const control = byId(key);
  if (control.value !== value) control.value = value;
  if (control.value !== value && control.options) { // the address names what this run does not have
    control.append(option(value));
    control.value = value;
  }
  control.classList.toggle("chosen", Boolean(value));
  if (value) control.hidden = false;
}

function showList(place) {
  const view = VIEWS.has(place.view) ? place.view : USUAL_VIEW;
  for (const key of FILTERS) showFilter(key, place[key]);
  byId("view").value = view;
  byId("clear").hidden = !FILTERS.some((key) => place[key]);
  const key = fragment({ ...place, ...NO_PLACE });
  if (key === listed.key) return; // the rows keep their focus while a case is open

  let items = matching(place);
  const { by } = VIEWS.get(view);
  if (by) items.sort((a, b) => (b[by] ?? 0) - (a[by] ?? 0));
  if (view === "families") items = [...groupBy(items, familyOf)];
  listed = { key, view, items };
  byId("list").replaceChildren();
  showMore();
}

function listOnly(filter) {
  go({ ...blank(FILTERS), ...NO_PLACE, view: "cases", ...filter });
  byId("cases").scrollIntoView();
  byId(Object.keys(filter)[0]).focus({ preventScroll: true });
}

function offer(id, everything, options) {
  byId(id).append(option("", everything));
  for (const each of options) byId(id).append(each);
  byId(id).hidden = !options.length;
}

const causeOptions = () => [...causes].map(([key, { title }]) => option(key, title));
const optionsOf = (values) => distinct(values).filter(Boolean).sort(natural).map((value) => option(value));
offer("cases-of", "Any cause", causeOptions());
offer("state", "Any outcome", optionsOf(cases.map((one) => one.state)));
offer("arch", "Any architecture", optionsOf(manyArchs ? cases.map((one) => one.arch) : []));
offer("tag", "Any tag", optionsOf(cases.flatMap((one) => one.tags)));
offer("device", "Any device", optionsOf(cases.flatMap(devicesOf)));
byId("view").append(...[...VIEWS].map(([key, { title }]) => option(key, title)));

byId("share").append(...shareBar(ordered));
for (const [state, found] of groupBy(ordered, (one) => one.state)) {
  const waived = found.filter((one) => one.tone === "waived").length;
  const name = found.length > 1 ? state.replace("failure", "failures") : state;
  byId("counts").append(el("button", { class: found[0].tone, click: () => listOnly({ state }) },
    el("b", {}, number(found.length)), ` ${name}`, waived && ` (${number(waived)} waived)`));
}
fill(byId("filters"), {
  input: ({ target }) => go({ ...NO_PLACE, [target.id]: target.value }, target.id === "search" ? target : null),
  submit: (event) => event.preventDefault(),
}, []);
byId("clear").addEventListener("click", () => {
  go({ ...blank(FILTERS), ...NO_PLACE });
  byId("search").focus();
});
byId("more").addEventListener("click", showMore);
byId("cases").hidden = !cases.length;
