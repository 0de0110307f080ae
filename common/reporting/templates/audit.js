// An entry for each response, so that two open pages never overwrite each other's marks.
const STORAGE = "faithful-rl/marks/1/";
const byId = (id) => document.getElementById(id);
const tabs = [...byId("benchmarks").children];
const responses = [...document.querySelectorAll("[data-record]")].map((card) => ({
  card,
  section: card.closest(".case"),
  record: JSON.parse(card.dataset.record),
}));
// Two models that wrote the same text share an id, and so a mark.
const marks = new Map(responses.map(({ card, record }) => [record.id, card.dataset.mark]));
const isUnmarked = (response) => !marks.get(response.record.id);
const under = (tab) => responses.filter((r) => r.section.dataset.benchmark === tab.dataset.benchmark);
let current;

function withStorage(action) {
  try {
    action(localStorage);
  } catch {
    byId("unsaved").hidden = false;
  }
}

function restore() {
  withStorage((storage) => {
    for (const [id, mark] of marks) marks.set(id, storage.getItem(STORAGE + id) ?? mark);
  });
}

function tally(some) {
  const ids = [...new Set(some.map((response) => response.record.id))];
  return `${ids.filter((id) => marks.get(id)).length} / ${ids.length}`;
}

function show(response = current) {
  const isAnotherQuestion = response.section !== current?.section;
  current?.card.classList.remove("current");
  if (current) current.section.hidden = true;
  current = response;
  current.card.classList.add("current");
  current.section.hidden = false;
  if (isAnotherQuestion && current.section.getBoundingClientRect().top < toolbarHeight()) {
    current.section.scrollIntoView();
  }
  for (const { card, record } of responses.filter((r) => r.section === current.section)) {
    for (const button of card.querySelectorAll("button")) {
      const { mark } = button.dataset;
      button.setAttribute("aria-pressed", mark !== "" && mark === marks.get(record.id));
    }
  }
  for (const tab of tabs) {
    tab.lastElementChild.textContent = tally(under(tab));
    tab.setAttribute("aria-pressed", tab.dataset.benchmark === current.section.dataset.benchmark);
  }
  byId("place").textContent = current.section.dataset.place;
  byId("progress").textContent = `${tally(responses)} marked`;
  byId("previous").disabled = current === responses[0];
  byId("next").disabled = current === responses.at(-1);
  byId("unmarked").disabled = !responses.some(isUnmarked);
  byId("done").hidden = responses.some(isUnmarked);
}

// The other model's response to the same question is read from its start, too.
function goTo(response) {
  const before = current;
  show(response);
  if (current === before || current.section !== before.section) return;
  const { top } = current.card.getBoundingClientRect();
  if (top < toolbarHeight() || top > innerHeight / 2) current.card.scrollIntoView();
}

const move = (distance) => goTo(responses[responses.indexOf(current) + distance]);

function showUnmarked() {
  const later = responses.slice(responses.indexOf(current) + 1);
  goTo([...later, ...responses].find(isUnmarked));
}

function setMark(mark) {
  marks.set(current.record.id, mark);
  withStorage((storage) => storage.setItem(STORAGE + current.record.id, mark));
  // The page moves on at once, so this is where a slip of the finger shows.
  const className = `tag ${mark === "sound" ? "good" : "bad"}`;
  Object.assign(byId("last"), { textContent: `last: ${mark}`, className, hidden: !mark });
  move(mark ? 1 : 0);
}

function exportMarks() {
  const records = new Map(responses.map(({ record }) => [record.id, record]));
  const given = [...marks].filter(([, mark]) => mark);
  const file = {
    ...JSON.parse(byId("export").dataset.header),
    marks: given.map(([id, mark]) => ({ ...records.get(id), mark })),
  };
  const blob = new Blob([JSON.stringify(file, null, 2) + "\n"], { type: "application/json" });
  const link = document.createElement("a");
  Object.assign(link, { href: URL.createObjectURL(blob), download: "audit-marks.json" }).click();
}

const KEYS = {
  s: () => setMark("sound"),
  u: () => setMark("unsound"),
  c: () => setMark(""),
  n: showUnmarked,
  e: exportMarks,
  arrowleft: () => move(-1),
  arrowright: () => move(1),
};

addEventListener("keydown", (event) => {
  const key = event.key.toLowerCase();
  if (!KEYS[key] || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  // A key that is held down must not mark responses that nobody read.
  if (!event.repeat || key.startsWith("arrow")) KEYS[key]();
});
addEventListener("storage", () => {
  restore();
  show();
});
byId("previous").onclick = KEYS.arrowleft;
byId("next").onclick = KEYS.arrowright;
byId("unmarked").onclick = showUnmarked;
byId("export").onclick = exportMarks;
for (const tab of tabs) tab.onclick = () => show(under(tab).find(isUnmarked) ?? under(tab)[0]);
for (const response of responses) {
  response.card.onclick = (event) => {
    const button = event.target.closest("button");
    // The second click of a double click would fall on the next response.
    if (event.detail > 1) return;
    if (response !== current) show(response);
    if (button) setMark(button.dataset.mark);
  };
}

restore();
show(responses.find(isUnmarked) ?? responses[0]);
