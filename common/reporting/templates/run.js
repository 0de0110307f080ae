const groups = [...document.querySelectorAll(".case")];
const buttons = [...document.querySelectorAll(".toolbar button")];
let shown;

function show({ step, question }) {
  const ofStep = groups.filter((group) => group.dataset.step === step);
  // The last step of an epoch may have fewer questions.
  shown = ofStep[question] ?? ofStep[0];
  for (const group of groups) group.hidden = group !== shown;
  for (const button of buttons) {
    const [[key, value]] = Object.entries(button.dataset);
    button.setAttribute("aria-pressed", shown.dataset[key] === value);
    button.disabled = key === "question" && !ofStep[value];
  }
}

for (const button of buttons) button.onclick = () => show({ ...shown.dataset, ...button.dataset });
show({ ...groups.at(-1).dataset, question: 0 });
