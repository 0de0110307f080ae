const groups = [...document.querySelectorAll(".case")];
const buttons = [...document.querySelectorAll(".toolbar button")];
const absent = document.getElementById("absent");
let shown;

function show({ step, question }) {
  const ofStep = groups.filter((group) => group.dataset.step === step);
  // The last step of an epoch may have fewer questions.
  shown = ofStep[question] ?? ofStep[0];
  for (const group of groups) group.hidden = group !== shown;
  absent.hidden = true;
  document.querySelector(".linked")?.classList.remove("linked");
  for (const button of buttons) {
    const [[key, value]] = Object.entries(button.dataset);
    button.setAttribute("aria-pressed", shown.dataset[key] === value);
    button.disabled = key === "question" && !ofStep[value];
  }
}

// The browser cannot follow a link into a group that is hidden.
function followLink() {
  const [id, step, unit, number] = location.hash.slice(1).match(/^step-(\d+)-(line|question)-(\d+)$/) ?? [];
  if (!id) return;
  const target = document.getElementById(id);
  if (target) {
    show(target.closest(".case").dataset);
    target.classList.add("linked");
  } else {
    show(shown.dataset);
    const file = `rollouts/step_${step.padStart(6, "0")}.jsonl`;
    absent.textContent = `The link is to ${unit} ${number} of ${file}, which is not among the rollouts that this page shows.`;
    absent.hidden = false;
  }
  (target ?? absent).scrollIntoView();
}

for (const button of buttons) {
  button.onclick = () => {
    show({ ...shown.dataset, ...button.dataset });
    history.replaceState(null, "", `#${shown.id}`);
    if (shown.getBoundingClientRect().top < toolbarHeight()) shown.scrollIntoView();
  };
}
addEventListener("hashchange", followLink);
show({ ...groups.at(-1).dataset, question: 0 });
// Until the images above have their sizes, the place to scroll to is not known.
addEventListener("load", followLink);
