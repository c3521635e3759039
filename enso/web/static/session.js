// What both pages share: the status line, requests to the server, and undoing.

export const $ = (id) => document.getElementById(id);
export const counted = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
export const newSeed = () => Math.floor(Math.random() * 2 ** 32);
export let running = null; // the AbortController of the current request

export function say(message, kind = "") {
  $("status").textContent = message;
  $("status").className = kind;
  const { top, bottom } = $("status").getBoundingClientRect();
  if (kind === "error" && (top < 0 || bottom > innerHeight)) $("status").classList.add("floating");
}

export function post(route, body, signal) {
  return fetch(`/api/${route}`, { method: "POST", headers: { "Content-Type": "application/json" }, signal, body: JSON.stringify(body) });
}

// Runs `use` on the response, or says why there is none, and gives the refusal to `refused`.
export async function call(route, body, use, refused = () => {}) {
  running?.abort();
  const own = (running = new AbortController());
  try {
    const response = await post(route, body, own.signal);
    if (response.ok) return await use(response, own.signal);
    const refusal = await response.json();
    say(refusal.error, "error");
    refused(refusal);
  } catch {
    if (!own.signal.aborted) say("The server does not answer. Is enso serve still running?", "error");
  }
}

export async function* frames(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", part; !(part = await reader.read()).done; ) {
    const lines = (rest + part.value).split("\n");
    rest = lines.pop();
    yield* lines.map((line) => JSON.parse(line));
  }
}

// Stop works while `request`, the latest call, is under way.
export async function stoppable(request) {
  const own = Object.assign(running, { solves: true });
  $("stop").disabled = false;
  await request;
  if (running !== own && running.solves) return; // a newer run owns the button
  if (document.activeElement === $("stop")) $("solve").focus();
  $("stop").disabled = true;
}

function stop() {
  if ($("stop").disabled) return;
  running.abort();
  say("Stopped.");
}

document.addEventListener("pointerup", () => setTimeout(() => $("status").classList.remove("floating")));
$("stop").addEventListener("click", stop);
document.addEventListener("keydown", (event) => event.key === "Escape" && stop());

// Gives a function that notes each new state. The Undo button, and Ctrl-Z, go back through them with `restore`.
// States that follow each other `within` one cell count as one.
export function undoable(restore) {
  const states = [];
  let latest;
  const undo = () => ((latest = null), states.length > 1 && states.pop() && restore(JSON.parse(states.at(-1))));
  $("undo").addEventListener("click", undo);
  document.addEventListener("focusin", () => (latest = null));
  document.addEventListener("keydown", (event) => {
    if (!(event.ctrlKey || event.metaKey) || event.shiftKey || event.key.toLowerCase() !== "z" || event.target.type === "number") return;
    event.preventDefault();
    undo();
  });
  return (state, within) => {
    if (JSON.stringify(state) === states.at(-1)) return;
    if (within && within === latest) states.pop();
    latest = within;
    states.push(JSON.stringify(state));
  };
}
