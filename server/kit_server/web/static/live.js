// Keeps each [data-region] up to date while any is [data-live], and says so when it cannot.
// Every page also works without this, by reloading.
const POLL_MS = 2000;
const TIMEOUT_MS = 15000; // a busy server may delay a response by ten seconds

// A form's token changes on every render, so ignore it when comparing regions.
const content = (region) => region.outerHTML.replace(/ name="csrf" value="[^"]*"/g, "");
const regions = (root) => [...root.querySelectorAll("[data-region]")];
const focusable = (root) => [...root.querySelectorAll("a, button, input, summary, [tabindex]")];
const drawn = new Map(regions(document).map((region) => [region.id, content(region)]));

// A form that is being sent must keep its token, or a second click would count as a new one.
let sentAt = -Infinity;
addEventListener("submit", () => (sentAt = performance.now()));

function showStalled(cause) {
  for (const warning of document.querySelectorAll("[data-stalled]")) {
    warning.hidden = warning.dataset.stalled !== cause;
  }
  document.body.classList.toggle("stalled", Boolean(cause));
  if (cause) drawn.clear(); // after signing in again, the forms need new tokens
}

async function redraw(parsed) {
  if (content(parsed) === drawn.get(parsed.id)) return;
  const fresh = document.importNode(parsed, true);
  await Promise.allSettled([...fresh.querySelectorAll("img")].map((image) => image.decode()));
  if (performance.now() - sentAt < TIMEOUT_MS) return;
  const old = document.getElementById(parsed.id);
  for (const input of old.querySelectorAll("input[type=text]")) {
    const same = fresh.querySelector(`input[name="${input.name}"]`);
    if (same) same.value = input.value;
  }
  for (const details of old.querySelectorAll("details[id]")) {
    fresh.querySelector(`#${details.id}`)?.toggleAttribute("open", details.open);
  }
  const focused = focusable(old).indexOf(document.activeElement);
  const scrolled = old.querySelector(".output")?.scrollTop;
  old.replaceWith(fresh);
  drawn.set(parsed.id, content(parsed));
  focusable(fresh)[focused]?.focus({ preventScroll: true });
  if (scrolled) fresh.querySelector(".output")?.scrollTo(0, scrolled);
  if (fresh.dataset.state !== old.dataset.state) {
    document.querySelector("#announce").textContent = `The run is now ${fresh.dataset.state}.`;
  }
}

async function refresh() {
  if (!document.querySelector("[data-live]")) return;
  try {
    if (document.hidden) return;
    const options = { headers: { "X-Refresh": "1" }, signal: AbortSignal.timeout(TIMEOUT_MS) };
    const answer = await fetch(location.href, options);
    if (!answer.ok) return showStalled([401, 403, 404].includes(answer.status) ? "refused" : "offline");
    const page = new DOMParser().parseFromString(await answer.text(), "text/html");
    await Promise.all(regions(page).map(redraw));
    showStalled(null);
  } catch {
    showStalled("offline");
  } finally {
    setTimeout(refresh, POLL_MS);
  }
}
setTimeout(refresh, POLL_MS / 2);
