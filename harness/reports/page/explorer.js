// A grid with one of its cases below it, and the dialog that shows a case in this way.

function explorer(names, choose, ...faint) {
  const hasGrid = names.length > 1 || families.get(names[0]).length > 1;
  const grid = hasGrid ? gridView(names, choose, ...faint) : null;
  const holder = el("div");
  let wanted = null;

  async function show(one) {
    if (one === wanted) return;
    wanted = one;
    grid?.mark(one);
    const view = await detailView(one);
    if (one !== wanted) return;
    // If it shrank, a page that is scrolled to its end would move under the pointer.
    holder.style.minHeight = `${holder.offsetHeight}px`;
    holder.replaceChildren(view);
  }
  return { node: el("div", { class: "explorer" }, grid?.node, holder), names, show };
}

const dialog = byId("dialog");
let inDialog = null;

function showDialog(place) {
  if (!place.case || causes.has(place.cause)) {
    inDialog = null;
    dialog.close();
    return;
  }
  const one = caseAt(place);
  if (!one) {
    inDialog = null;
    dialog.lastElementChild.replaceChildren(el("p", {}, "This report has no case ", el("code", {}, place.case), "."));
  } else if (!inDialog?.names.includes(familyOf(one))) {
    inDialog = explorer([familyOf(one)], openCase);
    dialog.lastElementChild.replaceChildren(inDialog.node);
  }
  if (!dialog.open) dialog.showModal();
  inDialog?.show(one);
}

function leaveDialog() {
  const { case: id, cause } = address();
  if (id && !causes.has(cause)) go(NO_PLACE);
}

byId("close").addEventListener("click", leaveDialog);
dialog.addEventListener("cancel", leaveDialog);
dialog.addEventListener("close", () => dialog.open || leaveDialog()); // Escape may skip "cancel"
dialog.addEventListener("click", ({ target, offsetX: x, offsetY: y }) => {
  const outside = x < 0 || y < 0 || x > target.offsetWidth || y > target.offsetHeight;
  if (target === dialog && outside) leaveDialog();
});
