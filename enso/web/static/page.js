import { Board } from "./board.js";

const $ = (id) => document.getElementById(id);
const count = (number) => number.toLocaleString("en");
let running = null; // the AbortController of the current request
let reading = Promise.resolve(true); // whether the pasted text is on the board

const board = new Board($("board"), () => {
  reset();
  $("text").value = board.puzzle;
});

function say(message, kind = "") {
  $("status").textContent = message;
  $("status").className = kind;
}

function reset() {
  running?.abort();
  reading = Promise.resolve(true);
  drawEnergy([]);
  say("");
}

function drawEnergy(points) {
  const energies = points.map((point) => point.energy);
  // The first steps fall so far that they would flatten the rest, so they run off the top.
  const afterPlunge = energies.slice(Math.min(6, Math.floor(points.length / 4)));
  const [low, high, last] = [Math.min(...energies), Math.max(...afterPlunge), points.at(-1)];
  const place = ({ step, energy }) => `${44 + (354 * step) / (last.step || 1)},${130 - (122 * (Math.min(energy, high) - low)) / (high - low || 1)}`;
  const label = (value) => (last ? value.toFixed(Math.abs(value) < 100 ? 1 : 0) : "");
  $("curve").setAttribute("points", points.map(place).join(" "));
  $("high").textContent = label(high);
  $("low").textContent = label(low);
  $("last").textContent = last ? `step ${count(last.step)}` : "steps";
  $("progress").textContent = last ? `${last.clashes.length} cells clash` : "";
}

// Runs `use` on the response. Gives false, and says why, if that did not work out.
async function call(route, body, use) {
  running?.abort();
  const own = (running = new AbortController());
  try {
    const headers = { "Content-Type": "application/json" };
    const response = await fetch(`/api/${route}`, { method: "POST", headers, body: JSON.stringify(body), signal: own.signal });
    if (response.ok) await use(response, own.signal);
    else say((await response.json()).error, "error");
    return response.ok;
  } catch {
    if (!own.signal.aborted) say("The server does not answer. Is enso serve still running?", "error");
    return false;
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
  const points = [];
  for await (const frame of frames(response)) {
    if (signal.aborted) return;
    if (frame.status === "solved") {
      [...frame.grid].forEach((digit, index) => board.showDigit(index, digit));
      return say(`Solved in ${count(frame.step)} steps, and checked against the rules.`, "solved");
    }
    if (frame.status) return say(`Unsolved after ${count(frame.step)} steps. Try again, or raise the budget.`, "error");
    points.push(frame);
    board.showBeliefs(frame.beliefs);
    board.markClashes(frame.clashes);
    drawEnergy(points);
  }
  throw new Error("the stream was cut");
}

$("run").addEventListener("submit", async (event) => {
  event.preventDefault();
  if (!(await reading)) return;
  reset();
  board.forget();
  say("Running…");
  $("stop").disabled = false;
  const seed = Math.floor(Math.random() * 2 ** 32);
  const request = call("solve", { puzzle: board.puzzle, steps: $("steps").valueAsNumber, noise: $("noise").valueAsNumber, seed }, watch);
  const own = running;
  await request;
  const named = [...$("status").textContent.matchAll(/row (\d) column (\d)/g)];
  if (named.length) board.markClashes(named.map(([, row, column]) => 9 * (row - 1) + (column - 1)));
  if (running !== own && $("status").textContent === "Running…") return; // a newer run owns the button
  if (document.activeElement === $("stop")) $("solve").focus();
  $("stop").disabled = true;
});

function stop() {
  if ($("stop").disabled) return;
  running.abort();
  say("Stopped.");
}

function readText() {
  reset();
  if (!$("text").value.trim()) return void (board.puzzle = "");
  reading = call("read", { puzzle: $("text").value }, async (response) => (board.puzzle = (await response.json()).puzzle));
}

$("stop").addEventListener("click", stop);
document.addEventListener("keydown", (event) => event.key === "Escape" && stop());
$("text").addEventListener("input", readText);
$("noise").addEventListener("input", () => ($("noise-value").textContent = $("noise").value));

$("board").addEventListener("paste", (event) => {
  event.preventDefault();
  $("text").value = event.clipboardData.getData("text");
  readText();
});

$("clear").addEventListener("click", () => {
  $("text").value = "";
  readText();
});

$("draw").addEventListener("click", () => {
  reset();
  say("Drawing a puzzle…");
  reading = call("generate", { difficulty: $("difficulty").value }, async (response) => {
    board.puzzle = (await response.json()).puzzle;
    $("text").value = board.puzzle;
    say("Ready. Press Solve.");
  });
});
