// What the pages of learned models share: solving, checking, undoing and keeping the state.
// A view has `answer` (its cells), `asked()`, `state()`, `restore(state)`, `paint()`, `show(words)` and `clear()`.

import { wordsIn } from "./cells.js";
import { drawChart } from "./chart.js";
import { $, call, frames, newSeed, running, say, stoppable, undoable } from "./session.js";

let view;
let pending = Promise.resolve(); // a paste
let isEdited = false; // whether the answer holds something that the user put there

const note = undoable(async (state) => {
  await view.restore(state);
  changed();
});

function keep(within) {
  note(view.state(), within);
  history.replaceState(view.state(), "");
}

// The broken rule is named under the lowest cell at fault.
function mark(faults = [], rule = "") {
  const marked = new Set(faults);
  view.answer.forEach((cell, at) => cell.classList.toggle("clash", marked.has(at)));
  const bottoms = faults.map((at) => view.answer[at].getBoundingClientRect().bottom);
  Object.assign($("fault"), { textContent: rule, hidden: !(rule && faults.length) });
  $("fault").style.top = `${Math.max(...bottoms) - $("fault").parentElement.getBoundingClientRect().top}px`;
  view.paint();
}

// Keystrokes in one cell are one change.
export function changed(cell) {
  running?.abort();
  cell?.classList.remove("found");
  isEdited = view.answer.some((one) => one.value && !one.classList.contains("found"));
  keep(cell);
  mark();
  drawChart([]);
  $("another").hidden = true;
  say("");
}

export function whenRead(route, body, use) {
  return (pending = call(route, body, async (response) => use(await response.json())));
}

function show(frame) {
  if (frame.answer) view.show(frame.answer);
  mark(frame.faults, frame.rule);
  if (!frame.said) return;
  if (frame.answer) keep(), (isEdited = false), ($("another").hidden = !frame.hasAnother);
  say(frame.said, frame.kind);
}

async function watch(response, signal) {
  const course = [];
  for await (const frame of frames(response)) {
    if (signal.aborted) return;
    show(frame);
    if (frame.said) return;
    course.push(frame);
    drawChart(course);
    say("Running…");
  }
  throw new Error("the stream was cut");
}

async function ask(route) {
  await pending;
  await call(route, { ...view.asked(), answer: wordsIn(view.answer), seed: newSeed() }, async (response) => show(await response.json()));
}

export async function start(page) {
  view = page;
  $("run").addEventListener("submit", async (event) => {
    event.preventDefault();
    await pending;
    changed();
    say("Starting. The first run can take a minute…");
    await stoppable(call("solve", { ...view.asked(), steps: $("steps").valueAsNumber, seed: newSeed() }, watch));
  });
  $("answer").addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || !isEdited || !view.hasQuestions) return;
    event.preventDefault(); // solving would replace it
    if ($("check")) ask("check");
  });
  $("check")?.addEventListener("click", () => ask("check"));
  $("another").addEventListener("click", () => ask("another"));
  $("clear").addEventListener("click", async () => (await view.clear(), changed()));
  await view.restore(history.state?.model === document.body.dataset.model ? history.state : null);
  changed();
  say(view.hasQuestions ? "Paste a question, or type it." : "Fill in the cells that you know, and press Solve.");
}
