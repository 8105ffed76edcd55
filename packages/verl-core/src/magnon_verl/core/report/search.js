// Filters the answers that the page holds. It only reads text, and shows or hides elements.
const section = document.querySelector("#answers");
const form = section.querySelector("form");
const more = section.querySelector("#more");
const PAGE = 100;
const answers = [...section.querySelectorAll("details")].map((element) => ({
  element,
  ...element.dataset,
  tags: JSON.parse(element.dataset.tags),
  text: [...element.querySelectorAll("pre")].map((pre) => pre.textContent.toLowerCase()),
}));
let most = PAGE;

function offer(menu, values) {
  const sorted = [...new Set(values)].sort((a, b) => a.localeCompare(b, "en", { numeric: true }));
  menu.append(...sorted.map((value) => new Option(value, value)));
  menu.parentElement.hidden = sorted.length < 2;
}

function inSteps(step, given) {
  const [, first, dash, last] = given.replaceAll(" ", "").match(/^(\d*)(-?)(\d*)$/) ?? [];
  if (first === undefined) return false;
  return Number(step) >= Number(first) && Number(step) <= Number(dash ? last || Infinity : first);
}

function update() {
  const wanted = Object.fromEntries(new FormData(form));
  const [task, text] = [wanted.task.trim().toLowerCase(), wanted.text.toLowerCase()];
  let fitting = 0;
  for (const answer of answers) {
    const fits =
      (wanted.show === "all" || (wanted.show === "passed") === (answer.status === "pass")) &&
      answer.task.toLowerCase().includes(task) &&
      (!wanted.tag || answer.tags.includes(wanted.tag)) &&
      (!wanted.reason || answer.reason === wanted.reason) &&
      (!wanted.split || answer.split === wanted.split) &&
      (!wanted.step || inSteps(answer.step, wanted.step)) &&
      answer.text.some((part) => part.includes(text));
    fitting += fits;
    answer.element.hidden = !fits || fitting > most;
  }
  form.querySelector("output").textContent = `${fitting} of the ${answers.length} here fit.`;
  more.hidden = fitting <= most;
}

offer(form.elements.tag, answers.flatMap((answer) => answer.tags));
offer(form.elements.reason, answers.map((answer) => answer.reason));
offer(form.elements.split, answers.map((answer) => answer.split));
form.elements.step.parentElement.hidden = !answers.some((answer) => answer.step);
form.addEventListener("submit", (event) => event.preventDefault());
form.addEventListener("input", () => {
  most = PAGE;
  update();
});
more.addEventListener("click", () => {
  most += PAGE;
  update();
});
form.hidden = false;
update();
