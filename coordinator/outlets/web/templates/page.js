// Signs in, sends the forms, and swaps in each part of the page that the coordinator draws differently.
"use strict";
const byId = id => document.getElementById(id);
const parts = page => [...page.querySelectorAll("[data-part]")];
const drawn = new Map(parts(document).map(part => [part.id, part.outerHTML]));
const sleep = ms => new Promise(wake => setTimeout(wake, ms));
const parse = html => new DOMParser().parseFromString(html, "text/html");
const ask = (path, options) => fetch(path, {signal: AbortSignal.timeout(30000), ...options});

async function signIn() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (!token) return;
  history.replaceState(null, "", location.pathname + location.search);
  const reply = await ask("api/session", {method: "POST", headers: {Authorization: `Bearer ${token}`}});
  if (reply.ok) return location.reload();
  warn(reply.status === 401 ? "That token is wrong, or has been replaced." : await reply.text());
}

function warn(words) {
  byId("trouble").textContent = words;
}

function swap(page) {
  document.title = page.title;
  const focus = document.activeElement.id;
  byId("history").hidden = page.getElementById("history").hidden;
  for (const fresh of parts(page)) {
    const old = byId(fresh.id);
    const isInUse = old.querySelector("form[data-edited]") || (drag && old.id === "timeline");
    if (drawn.get(fresh.id) === fresh.outerHTML || isInUse) continue;
    drawn.set(fresh.id, fresh.outerHTML);
    if (old.querySelector("details[open]")) fresh.querySelector("details")?.setAttribute("open", "");
    const {scrollLeft} = old;
    old.replaceWith(fresh);
    fresh.scrollLeft = scrollLeft;
  }
  if (focus && document.activeElement.id !== focus) byId(focus)?.focus({preventScroll: true});
  paint();
}

async function redraw() {
  const address = location.pathname + location.search, reply = await ask(address);
  if (reply.status === 401) return location.reload();
  if (!reply.ok) throw new Error(await reply.text());
  const page = parse(await reply.text());
  if (address === location.pathname + location.search) swap(page);
}

async function follow() {
  for (;;) {
    try {
      await ask(`api/changes?after=${byId("now").dataset.events}`);
      while (document.hidden) await sleep(500);
      const began = performance.now();
      await redraw();
      if (document.body.classList.contains("stale")) warn("");
      document.body.classList.remove("stale");
      // A page that is slow to draw is asked for less often.
      await sleep(Math.max(300, 3 * (performance.now() - began)));
    } catch {
      warn("The coordinator does not answer, so this may be out of date.");
      document.body.classList.add("stale");
      await sleep(2000);
    }
  }
}

function valueOf(input) {
  if (input.type === "checkbox") return input.checked;
  if (input.type === "datetime-local") return timeIn(input);
  return input.type === "number" ? input.valueAsNumber : input.value;  // JSON writes NaN as null
}

addEventListener("input", event => event.target.form.dataset.edited = "");
addEventListener("submit", async event => {
  event.preventDefault();
  const form = event.target, said = form.querySelector("output");
  const typed = Object.fromEntries([...form.querySelectorAll("input")].map(input => [input.name, valueOf(input)]));
  const body = JSON.stringify({...JSON.parse(form.dataset.fields ?? "{}"), ...typed});
  try {
    const reply = await ask(form.getAttribute("action"), {method: "POST", body});
    said.className = reply.ok ? "done" : "";
    said.textContent = reply.ok ? form.dataset.done ?? "" : await reply.text();
    if (!reply.ok) return;
    delete form.dataset.edited;
    if (form.id === "teach") unchoose();
    await redraw();
  } catch {
    said.textContent = "The coordinator does not answer.";
  }
});
addEventListener("click", event => {
  const link = event.target.closest("nav a[href]");
  if (!link || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  const address = new URL(link.href);
  // Another span is centred on the chosen stretch.
  if (chosen && link.dataset.span) address.searchParams.set("until", Math.round((chosen.since + chosen.until + +link.dataset.span) / 2));
  history.replaceState(null, "", address);
  redraw().catch(() => location.reload());
});
addEventListener("hashchange", signIn);
signIn().then(() => byId("now") && follow());
