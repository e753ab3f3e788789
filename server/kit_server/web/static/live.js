// Keeps #live up to date while a run is active. Every page also works without this, by reloading.
async function refresh() {
  const old = document.querySelector("#live[data-live]");
  if (!old) return;
  try {
    if (document.hidden) return;
    const page = await (await fetch(location.href)).text();
    const parsed = new DOMParser().parseFromString(page, "text/html").querySelector("#live");
    if (!parsed || parsed.isEqualNode(old)) return;
    const fresh = document.importNode(parsed, true);
    await Promise.allSettled([...fresh.querySelectorAll("img")].map((image) => image.decode()));
    const focusable = (root) => [...root.querySelectorAll("a, button, summary, [tabindex]")];
    const focused = focusable(old).indexOf(document.activeElement);
    old.replaceWith(fresh);
    focusable(fresh)[focused]?.focus({ preventScroll: true });
    if (fresh.dataset.state !== old.dataset.state) {
      document.querySelector("#announce").textContent = `The run is now ${fresh.dataset.state}.`;
    }
  } catch {
    // The server may be restarting.
  } finally {
    setTimeout(refresh, 2000);
  }
}
setTimeout(refresh, 1000);
