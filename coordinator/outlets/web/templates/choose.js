// Chooses a stretch of the timeline, by pointer or by keys, to teach it or to ask why a window has its state.
// The stretch is held as times, so that it stays put while new windows move the chart.
const DRAG_PX = 6;  // a shorter move is a tap
let chosen = null, drag = null, caret = null, nAsked = 0;

function axis() {
  const data = byId("plot").dataset;
  return {start: +data.start, stop: +data.stop, length: +data.window, columns: +data.columns};
}

function windowAt(time) {
  const {start, stop, length} = axis();
  return start + length * Math.floor((Math.min(Math.max(time, start), stop - 1) - start) / length);
}

function windowUnder(event) {
  const {start, stop} = axis(), box = byId("plot").querySelector("svg").getBoundingClientRect();
  return windowAt(start + (stop - start) * (event.clientX - box.left) / box.width);
}

// The page speaks in the coordinator's zone, which need not be the browser's.
function localText(time) {
  const offsets = JSON.parse(byId("plot")?.dataset.offsets ?? "[[0, 0]]");
  const [, offset] = offsets.findLast(([from]) => from <= time) ?? offsets[0];
  return new Date(time + offset).toISOString().slice(0, -1);
}

function timeIn(input) {
  if (input.value === input.dataset.shown) return new Date(+input.dataset.time).toISOString();
  return input.value + (byId("plot")?.hasAttribute("data-elapsed") ? "Z" : "");
}

function choose(since, until) {
  chosen = {since, until};
  for (const [name, time] of Object.entries(byId("teach") ? chosen : {})) {
    const input = byId("teach").elements[name];
    input.value = localText(time);
    Object.assign(input.dataset, {time, shown: input.value});
    byId("teach").querySelector("output").textContent = "";
  }
  paint();
}

function chooseWindows(one, other) {
  choose(Math.min(one, other), Math.max(one, other) + axis().length);
}

function unchoose() {
  chosen = caret = null;
  for (const input of byId("teach")?.querySelectorAll("input") ?? []) input.value = "";
  explain(null);
  paint();
}

function paint() {
  if (!byId("plot")) return;
  const {start, stop} = axis(), percent = ms => `${100 * ms / (stop - start)}%`;
  byId("chosen").hidden = !chosen;
  if (chosen) Object.assign(byId("chosen").style, {left: percent(chosen.since - start), width: percent(chosen.until - chosen.since)});
}

async function explain(time) {
  const turn = ++nAsked, reply = time === null ? null : await ask(`why?since=${time}&until=${time + axis().length}`).catch(() => null);
  const parts = reply?.ok ? parse(await reply.text()).getElementById("why").children : [];
  if (turn === nAsked) byId("why").replaceChildren(...parts);
}

function askForName() {
  explain(null);
  byId("teach")?.elements.name.focus();
}

addEventListener("pointerdown", event => {
  if (!event.target.closest("#plot") || event.button || !event.isPrimary) return;
  drag = {from: windowUnder(event), x: event.clientX, hasMoved: false};
  byId("plot").setPointerCapture(event.pointerId);
});
addEventListener("pointermove", event => {
  if (drag && (drag.hasMoved ||= Math.abs(event.clientX - drag.x) > DRAG_PX)) chooseWindows(drag.from, windowUnder(event));
});
addEventListener("pointercancel", () => drag = null);  // the finger scrolls the page instead
addEventListener("pointerup", () => {
  if (!drag) return;
  const {from, hasMoved} = drag;
  drag = null;
  caret = {anchor: from, at: from};
  if (hasMoved) return askForName();
  chooseWindows(from, from);
  explain(from);
});
addEventListener("keydown", event => {
  if (event.key === "Escape" && event.target.closest("#history")) return unchoose();
  if (event.target.id !== "plot") return;
  if (event.key === "Enter") return event.preventDefault(), askForName();
  const {start, stop, columns} = axis();
  const steps = {ArrowLeft: -1, ArrowRight: 1, PageUp: -12, PageDown: 12, Home: -columns, End: columns}[event.key];
  if (!steps) return;
  event.preventDefault();
  const from = caret?.at ?? windowAt(stop), at = windowAt(from + steps * Math.round((stop - start) / columns));
  caret = {anchor: event.shiftKey ? caret?.anchor ?? from : at, at};
  chooseWindows(caret.anchor, at);
  explain(event.shiftKey ? null : at);
});
addEventListener("click", event => {
  if (event.target.id !== "wrong") return;
  choose(+event.target.dataset.since, +event.target.dataset.until);
  askForName();
});
