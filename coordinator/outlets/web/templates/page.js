// Signs in, sends the forms, and swaps in each part of the page that the coordinator draws differently.
"use strict";
const parts = page => [...page.querySelectorAll("[data-part]")];
const drawn = new Map(parts(document).map(part => [part.id, part.outerHTML]));
const sleep = ms => new Promise(wake => setTimeout(wake, ms));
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
  document.getElementById("trouble").textContent = words;
}

function swap(page) {
  document.title = page.title;
  for (const fresh of parts(page)) {
    const old = document.getElementById(fresh.id);
    const isInUse = old.querySelector("form[data-edited]");
    if (drawn.get(fresh.id) === fresh.outerHTML || isInUse) continue;
    drawn.set(fresh.id, fresh.outerHTML);
    if (old.querySelector("details[open]")) fresh.querySelector("details")?.setAttribute("open", "");
    const {scrollLeft} = old;
    old.replaceWith(fresh);
    fresh.scrollLeft = scrollLeft;
  }
}

async function follow() {
  for (;;) {
    try {
      await ask(`api/changes?after=${document.getElementById("now").dataset.events}`);
      while (document.hidden) await sleep(500);
      const began = performance.now(), reply = await ask(location.pathname + location.search);
      if (reply.status === 401) return location.reload();
      if (!reply.ok) throw new Error(await reply.text());
      swap(new DOMParser().parseFromString(await reply.text(), "text/html"));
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
  return input.type === "number" ? input.valueAsNumber : input.value;  // JSON writes NaN as null
}

addEventListener("input", event => event.target.form.dataset.edited = "");
addEventListener("submit", async event => {
  event.preventDefault();
  const form = event.target, said = form.querySelector("output");
  const fields = [...form.querySelectorAll("input")].map(input => [input.name, valueOf(input)]);
  try {
    const reply = await ask(form.getAttribute("action"), {method: "POST", body: JSON.stringify(Object.fromEntries(fields))});
    said.textContent = reply.ok ? "" : await reply.text();
    if (reply.ok) delete form.dataset.edited;
  } catch {
    said.textContent = "The coordinator does not answer.";
  }
});
addEventListener("hashchange", signIn);
signIn().then(() => document.getElementById("now") && follow());
