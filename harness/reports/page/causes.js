// The cards of the causes.

const cards = new Map();
const explorers = new Map();
const leadOf = (key) => causes.get(key).members.values().next().value;

function explorerOf(key) {
  if (explorers.has(key)) return explorers.get(key);
  const { members } = causes.get(key);
  const choose = (one) => go({ ...placeOf(one), cause: key });
  const isOfAnother = (one) => one.tone === "bad" && !members.has(one);
  const made = explorer(distinct([...members].map(familyOf)), choose, isOfAnother, "another cause");
  const list = el("button", { click: () => listOnly({ "cases-of": key }) }, `List these ${number(members.size)} cases`);
  cards.get(key).querySelector(".body").replaceChildren(made.node, ...(members.size > 1 ? [el("p", {}, list)] : []));
  explorers.set(key, made);
  made.show(leadOf(key));
  return made;
}

// Only the first causes have a card in the HTML.
function cardOf(key) {
  if (!cards.has(key)) {
    const card = el("details", { class: "card cause", "data-cause": key },
      el("summary", {}, el("strong", {}, causes.get(key).title)), el("div", { class: "body" }));
    byId("timelines").before(card);
    addCard(card);
  }
  return cards.get(key);
}

function unfold(key) {
  const rest = cardOf(key).closest(".rest");
  if (rest) rest.open = true;
}

function focusCause(key) {
  if (!causes.has(key)) return;
  unfold(key);
  cardOf(key).firstElementChild.focus();
}

function openCard(key) {
  unfold(key);
  cardOf(key).open = true;
  return explorerOf(key);
}

function addCard(card) {
  const [key, summary] = [card.dataset.cause, card.firstElementChild];
  cards.set(key, card);
  card.addEventListener("toggle", () => card.open && explorerOf(key));
  summary.addEventListener("click", (event) => {
    event.preventDefault();
    if (!card.open) return go({ ...NO_PLACE, cause: key });
    card.open = false;
    go(address().cause === key ? NO_PLACE : {});
  });
  onKeys(summary, {
    ArrowUp: () => focusCause(`${+key - 1}`),
    ArrowDown: () => focusCause(`${+key + 1}`),
    Home: () => focusCause("1"),
    End: () => focusCause(`${causes.size}`),
  });
}

function showCause(place) {
  const isKnown = causes.has(place.cause);
  byId("go-to-cause").value = isKnown ? place.cause : "";
  if (isKnown) openCard(place.cause).show((place.case && caseAt(place)) || leadOf(place.cause));
}

const openCauses = () => [...cards.keys()].filter((key) => cards.get(key).open);

function openOnly(keys) {
  for (const [key, card] of cards) if (!keys.includes(key)) card.open = false;
  keys.filter((key) => causes.has(key)).forEach(openCard);
}

document.querySelectorAll(".cause").forEach(addCard);
