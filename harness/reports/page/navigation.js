// Shows what the address names, and gives the keyboard short ways to each part.

function showAddress() {
  const place = address();
  showList(place);
  showCause(place);
  showDialog(place);
  history.replaceState({ open: openCauses() }, "");
}

function scrollToAddress() {
  const place = address();
  if (causes.has(place.cause)) cardOf(place.cause).scrollIntoView();
  else if (LIST_KEYS.some((key) => place[key])) byId("cases").scrollIntoView();
}

// Back and Forward bring a state, and the browser restores the scroll. A new address has none.
addEventListener("popstate", ({ state }) => {
  if (state) openOnly(state.open);
  showAddress();
  if (!state) scrollToAddress();
});

// The first click of a double click may open a dialog or scroll. The second must not hit what came there.
let firstClicked = null;
addEventListener("click", (event) => {
  if (event.detail <= 1) firstClicked = event.target;
  if (event.target === firstClicked) return;
  event.preventDefault();
  event.stopPropagation();
}, { capture: true });

const causePicker = byId("go-to-cause");
offer("go-to-cause", `Go to a cause (${number(causes.size)})`, causeOptions());
causePicker.addEventListener("input", () => {
  go({ ...NO_PLACE, cause: causePicker.value }, causePicker);
  scrollToAddress();
});
onKeys(causePicker, { Enter: () => focusCause(causePicker.value || "1") });

function goToSection(id, control) {
  byId(id).scrollIntoView();
  byId(id).querySelector(control)?.focus({ preventScroll: true });
}

const SHORTCUTS = {
  c: () => causePicker.focus(),
  t: () => goToSection("timelines", "canvas"),
  "/": () => goToSection("cases", "input"),
};
byId("go-to-timeline").addEventListener("click", SHORTCUTS.t);
byId("go-to-search").addEventListener("click", SHORTCUTS["/"]);
// A key that is typed into a field is no shortcut.
for (const control of [byId("filters"), dialog]) {
  control.addEventListener("keydown", (event) => event.stopPropagation());
}
onKeys(document, SHORTCUTS);

causePicker.parentElement.hidden = !causes.size;
byId("go-to-timeline").hidden = byId("timelines").hidden;
byId("jump").hidden = !cases.length;

openOnly(history.state?.open ?? (causes.has(address().cause) ? [] : openCauses()));
showAddress();
scrollToAddress();
