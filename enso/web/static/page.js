import { Board } from "./board.js";
import { drawChart } from "./chart.js";

const $ = (id) => document.getElementById(id);
const counted = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
const [models, boards] = ["models", "boards"].map((name) => JSON.parse(document.body.dataset[name]));
const CONTROLS = ["task", "model", "noise", "steps", "difficulty", "text"];
const NO_BOARD = { columns: 9, labels: Array(81).fill(""), regions: null, cages: [], notes: {} };
let running = null; // the AbortController of the current request
let pending = Promise.resolve(); // a read or a draw
let holdsPuzzle = false; // whether the text is the puzzle on the board
let chosenModels = {}; // by task, where the user chose one
let chosenSteps = null;

const model = () => models.find(({ name }) => name === $("model").value);
const fixedBoard = () => boards[$("task").value];

const board = new Board($("board"), () => {
  reset();
  $("text").value = board.puzzle;
  holdsPuzzle = true;
  remember();
});

function say(message, kind = "") {
  $("status").textContent = message;
  $("status").className = kind;
}

function remember() {
  history.replaceState(Object.fromEntries(CONTROLS.map((id) => [id, $(id).value]).concat([["chosen", [chosenModels, chosenSteps]]])), "");
}

function showCourse(frames) {
  drawChart(frames);
  const clashes = frames.at(-1)?.clashes.length;
  $("progress").textContent = frames.length ? `${counted(clashes, "cell")} ${clashes === 1 ? "clashes" : "clash"}` : "";
}

function reset() {
  running?.abort();
  showCourse([]);
  say("");
}

// Runs `use` on the response, or says why there is none.
async function call(route, body, use) {
  running?.abort();
  const own = (running = new AbortController());
  try {
    const request = { method: "POST", headers: { "Content-Type": "application/json" }, signal: own.signal };
    const response = await fetch(`/api/${route}`, { ...request, body: JSON.stringify({ ...body, task: $("task").value }) });
    if (response.ok) return await use(response, own.signal);
    const { error, clashes } = await response.json();
    say(error, "error");
    if (clashes) board.markClashes(clashes);
  } catch {
    if (!own.signal.aborted) say("The server does not answer. Is enso serve still running?", "error");
  }
}

async function* frames(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", part; !(part = await reader.read()).done; ) {
    const lines = (rest + part.value).split("\n");
    rest = lines.pop();
    yield* lines.map((line) => JSON.parse(line));
  }
}

async function watch(response, signal) {
  const course = [];
  for await (const frame of frames(response)) {
    if (signal.aborted) return;
    if (frame.step && !model().isReady) {
      model().isReady = true;
      say("Running…");
    }
    if (frame.status === "solved") {
      [...frame.grid].forEach((digit, index) => board.showDigit(index, digit));
      board.showHeat([]);
      const rules = frame.isLearned ? "learned rules" : "rules";
      return say(`Solved in ${counted(frame.step, "step")}, and checked against the ${rules}.`, "solved");
    }
    if (frame.status === "answered") return say(`Answered in ${counted(frame.step, "step")}. This task has no checker.`);
    if (frame.status) return say(`Unsolved after ${counted(frame.step, "step")}. ${frame.why ?? "Try again, or raise the budget."}`, "error");
    course.push(frame);
    if (frame.beliefs) board.showBeliefs(frame.beliefs);
    else frame.labels.forEach((label, index) => board.showDigit(index, label));
    board.markClashes(frame.clashes);
    board.showHeat(frame.heat);
    showCourse(course);
  }
  throw new Error("the stream was cut");
}

$("run").addEventListener("submit", async (event) => {
  event.preventDefault();
  await pending;
  if (!holdsPuzzle && $("text").value.trim()) await readText(); // its error again, or a server that is back
  if (!holdsPuzzle && $("text").value.trim()) return;
  reset();
  board.forget();
  $("board").scrollIntoView({ block: "nearest" });
  say(model().isReady ? "Running…" : "Compiling the solver. The first run can take half a minute…");
  $("stop").disabled = false;
  const [puzzle, seed] = [fixedBoard() ? board.puzzle : $("text").value, Math.floor(Math.random() * 2 ** 32)];
  const request = call("solve", { puzzle, model: model().name, steps: $("steps").valueAsNumber, noise: $("noise").valueAsNumber, seed }, watch);
  const own = Object.assign(running, { solves: true });
  await request;
  if (running !== own && running.solves) return; // a newer run owns the button
  if (document.activeElement === $("stop")) $("solve").focus();
  $("stop").disabled = true;
});

function stop() {
  if ($("stop").disabled) return;
  running.abort();
  say("Stopped.");
}

function showPuzzle({ puzzle, board: laid, clashes, notes }) {
  if (laid) board.lay(laid, false);
  else board.puzzle = puzzle;
  board.markClashes(clashes ?? []);
  holdsPuzzle = true;
  if (notes?.length) say(`Note: ${notes.join("; ")}.`);
}

function readText() {
  reset();
  remember();
  holdsPuzzle = false;
  board.lay(fixedBoard() ?? NO_BOARD, Boolean(fixedBoard()));
  if (!$("text").value.trim()) return;
  return (pending = call("read", { puzzle: $("text").value }, async (response) => showPuzzle(await response.json())));
}

function offerModels() {
  const before = chosenModels[$("task").value];
  const able = models.filter(({ tasks }) => tasks.includes($("task").value));
  $("model").replaceChildren(...able.map(({ name }) => new Option(name, name, false, name === before)));
}

function useModel() {
  Object.assign($("steps"), { max: model().mostSteps, value: Math.min(chosenSteps ?? model().steps, model().mostSteps) });
}

const marksIn = (text) => text.match(/[\dA-Za-z.*?_-]/g) ?? [];

// Less than most of a puzzle changes only the place where it is pasted.
function isWhole(text) {
  const enough = fixedBoard() ? 0.75 * fixedBoard().labels.length : Math.max(4, marksIn($("text").value).length / 2);
  return marksIn(text).length >= enough || (!fixedBoard() && /^\s*(\{\s*"(?!sum|cells)|3x3:|order|queens)/i.test(text)) || /^\s*\dx\d:/.test(text);
}

$("stop").addEventListener("click", stop);
document.addEventListener("keydown", (event) => event.key === "Escape" && stop());
$("text").addEventListener("input", readText);
// The browser then does the pasting, so that it can be undone.
$("text").addEventListener("paste", (event) => isWhole(event.clipboardData.getData("text")) && $("text").select());
$("board").addEventListener("paste", (event) => {
  const text = event.clipboardData.getData("text");
  event.preventDefault();
  if (!isWhole(text)) return board.editable ? board.pasteInto(event.target, marksIn(text)) : say("Change this puzzle in the text box.");
  $("text").value = text;
  readText();
  $("solve").focus();
});
$("noise").addEventListener("input", () => ($("noise-value").textContent = $("noise").value));
$("steps").addEventListener("input", () => (chosenSteps = $("steps").valueAsNumber || null));
$("heat").addEventListener("change", () => board.showHeat(board.heat, $("heat").checked));
for (const id of ["noise", "steps", "difficulty"]) $(id).addEventListener("input", remember);

$("model").addEventListener("change", () => {
  chosenModels[$("task").value] = $("model").value;
  useModel();
  readText();
});

$("task").addEventListener("change", () => {
  offerModels();
  useModel();
  $("text").value = "";
  readText();
  say(fixedBoard() ? "" : "Paste a puzzle, or draw one.");
});

$("clear").addEventListener("click", () => {
  $("text").value = "";
  readText();
});

$("draw").addEventListener("click", () => {
  reset();
  say("Drawing a puzzle…");
  pending = call("generate", { difficulty: $("difficulty").value }, async (response) => {
    const drawn = await response.json();
    showPuzzle(drawn);
    $("text").value = fixedBoard() ? board.puzzle : drawn.puzzle;
    remember();
    say("Ready. Press Solve.");
    $("run").scrollIntoView({ block: "nearest" });
    $("solve").scrollIntoView({ block: "nearest" });
  });
});

// After Back or a reload, everything comes from the history's entry, and nothing from the browser's own guess.
function restore() {
  const saved = history.state?.task in boards ? history.state : null;
  if (saved) $("task").value = saved.task;
  board.showsHeat = $("heat").checked;
  [chosenModels, chosenSteps] = saved?.chosen ?? [{}, null];
  offerModels();
  if (saved && [...$("model").options].some(({ value }) => value === saved.model)) $("model").value = saved.model;
  useModel();
  if (saved) for (const id of CONTROLS.slice(2)) $(id).value = saved[id];
  $("noise-value").textContent = $("noise").value;
  $("stop").disabled = true;
  readText();
  if (!$("text").value) say("Type clues into the board, paste a puzzle, or draw one.");
}

restore();
window.addEventListener("pageshow", (event) => event.persisted && restore());
