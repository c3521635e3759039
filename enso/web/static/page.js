import { Board } from "./board.js";
import { drawChart } from "./chart.js";
import { $, call as callServer, counted, frames, newSeed, running, say, stoppable, undoable } from "./session.js";

const [models, boards, about] = ["models", "boards", "about"].map((name) => JSON.parse(document.body.dataset[name]));
const CONTROLS = ["task", "model", "noise", "steps", "difficulty", "text"];
const NO_BOARD = { columns: 9, labels: Array(81).fill(""), regions: null, cages: [], notes: {} };
let pending = Promise.resolve(); // a read or a draw
let holdsPuzzle = false; // whether the text is the puzzle on the board
let alphabet = null; // the board's, if the text was written from the board, and so needs no guess
let chosenModels = {}; // by task, where the user chose one
let chosenSteps = null;

const model = () => models.find(({ name }) => name === $("model").value);
const fixedBoard = () => boards[$("task").value];

function setText(text, symbols = null) {
  $("text").value = text;
  alphabet = symbols;
}

const board = new Board($("board"), () => {
  reset();
  setText(board.puzzle, board.symbols);
  holdsPuzzle = true;
  remember();
});

const note = undoable(({ task, text, symbols }) => {
  const [before, focused] = [board.puzzle, board.cells.findIndex(({ input }) => input === document.activeElement)];
  $("task").value = task;
  useTask();
  setText(text, symbols);
  if (symbols) {
    reset();
    remember();
    board.lay(fixedBoard(), true); // at once, since the next key may come before the server's answer
    showPuzzle({ puzzle: text, alphabet: symbols });
  } else readText();
  const undone = symbols || !text ? [...board.puzzle].findIndex((digit, index) => digit !== before[index]) : -1;
  if (focused >= 0) board.cells[undone < 0 ? focused : undone]?.input.focus();
});

function remember() {
  note({ task: $("task").value, text: $("text").value, symbols: alphabet });
  history.replaceState(Object.fromEntries(CONTROLS.map((id) => [id, $(id).value]).concat([["chosen", [chosenModels, chosenSteps]], ["alphabet", alphabet]])), "");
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

function call(route, body, use, refused = ({ clashes }) => clashes && board.markClashes(clashes)) {
  return callServer(route, { ...body, task: $("task").value }, use, refused);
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
      return say(`Solved in ${counted(frame.step, "step")}, and checked against the rules.`, "solved");
    }
    if (frame.status) return say(`Unsolved after ${counted(frame.step, "step")}. ${frame.advice}`, "error");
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
  say(model().isReady ? "Running…" : "Compiling the solver. The first run can take a minute…");
  const puzzle = fixedBoard() ? { puzzle: board.puzzle, alphabet: board.symbols } : { puzzle: $("text").value };
  const asked = { ...puzzle, model: model().name, seed: newSeed() };
  await stoppable(call("solve", { ...asked, steps: $("steps").valueAsNumber, noise: $("noise").valueAsNumber }, watch));
});

function showPuzzle({ puzzle, alphabet: symbols, board: laid, clashes, notes }) {
  if (laid) board.lay(laid, false);
  else Object.assign(board, { symbols, puzzle });
  if (laid || clashes) board.markClashes(clashes ?? []);
  holdsPuzzle = true;
  if (notes?.length) say(`Note: ${notes.join("; ")}.`);
}

function readText() {
  reset();
  remember();
  holdsPuzzle = false;
  board.lay(fixedBoard() ?? NO_BOARD, Boolean(fixedBoard()));
  if (!$("text").value.trim()) return;
  return (pending = call("read", { puzzle: $("text").value, alphabet }, async (response) => showPuzzle(await response.json())));
}

function offerModels() {
  $("about").textContent = about[$("task").value] ?? "";
  const before = chosenModels[$("task").value];
  const able = models.filter(({ tasks }) => tasks.includes($("task").value));
  $("model").replaceChildren(...able.map(({ name }) => new Option(name, name, false, name === before)));
}

function useModel() {
  Object.assign($("steps"), { max: model().mostSteps, value: Math.min(chosenSteps ?? model().steps, model().mostSteps) });
}

function useTask() {
  offerModels();
  useModel();
}

// The server's reader says what a paste is. Until it has accepted one, nothing changes.
function paste(event, asked, afterwards, refused) {
  event.preventDefault();
  pending = call("read", { ...asked, puzzle: event.clipboardData.getData("text") }, async (response) => {
    const read = await response.json();
    if (read.part) return board.pasteInto(read.part);
    setText(read.text);
    reset();
    remember();
    if (fixedBoard()) board.lay(fixedBoard(), true);
    showPuzzle(read);
    afterwards?.();
  }, refused);
}

$("text").addEventListener("input", () => {
  alphabet = null;
  readText();
});
$("text").addEventListener("paste", (event) => {
  const { value, selectionStart, selectionEnd } = $("text");
  if (!holdsPuzzle && !value.trim()) return; // there is nothing to lose, and the text can be mended in the box
  const spliced = value.slice(0, selectionStart) + event.clipboardData.getData("text") + value.slice(selectionEnd);
  paste(event, { spliced }, null, () => holdsPuzzle || (setText(spliced), remember())); // more may follow
});
$("board").addEventListener("paste", (event) => paste(event, { part_in: board.symbols, at: Math.max(0, board.cells.findIndex(({ input }) => input === event.target)) }, () => $("solve").focus()));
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
  useTask();
  setText("");
  readText();
  say(fixedBoard() ? "" : "Paste a puzzle, or draw one.");
});

$("clear").addEventListener("click", () => {
  setText("");
  readText();
});

$("draw").addEventListener("click", () => {
  reset();
  say("Drawing a puzzle…");
  pending = call("generate", { difficulty: $("difficulty").value }, async (response) => {
    const drawn = await response.json();
    showPuzzle(drawn);
    setText(drawn.puzzle, drawn.alphabet);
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
  alphabet = saved?.alphabet ?? null;
  $("noise-value").textContent = $("noise").value;
  $("stop").disabled = true;
  readText();
  if (!$("text").value) say("Type clues into the board, paste a puzzle, or draw one.");
}

restore();
window.addEventListener("pageshow", (event) => event.persisted && restore());
