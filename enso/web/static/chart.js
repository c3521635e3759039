// Energy against steps. The scale is logarithmic above the level after the first plunge, so that both show.

const $ = (id) => document.getElementById(id);
const SHORT = new Intl.NumberFormat("en", { notation: "compact" });
const PLUNGE = 6; // steps

export function drawChart(frames) {
  const names = Object.keys(frames[0]?.terms ?? {});
  const series = names.length ? names.map((name) => frames.map(({ terms }) => terms[name])) : [frames.map(({ energy }) => energy)];
  const [low, high, last] = [Math.min(...series.flat()), Math.max(...series.flat()), frames.at(-1)];
  const settled = series.flatMap((energies) => energies.slice(Math.min(PLUNGE, Math.floor(frames.length / 4))));
  const knee = (Math.max(...settled) - low) / 4 || high - low || 1;
  const top = Math.log1p((high - low) / knee) || 1;
  const place = (energy, at) => `${44 + (354 * frames[at].step) / (last.step || 1)},${130 - (122 * Math.log1p((energy - low) / knee)) / top}`;
  const label = (value) => (last ? (Math.abs(value) < 10000 ? value.toFixed(Math.abs(value) < 100 ? 1 : 0) : SHORT.format(value)) : "");
  ["curve", "second-curve"].forEach((id, at) => {
    $(id).setAttribute("points", (series[at] ?? []).map(place).join(" "));
    $(`${id}-name`).textContent = names[at] ?? "";
  });
  $("high").textContent = label(high);
  $("middle").textContent = high > low ? label(low + knee * Math.expm1(top / 2)) : "";
  $("low").textContent = label(low);
  $("last").textContent = last ? `step ${last.step.toLocaleString("en")}` : "steps";
}
