// Small conveniences. Every page also works without them.

// A refused form is shown at the URL that it posted to. Reload and Back should open its page instead.
if (document.body.dataset.page) history.replaceState(null, "", document.body.dataset.page);

for (const button of document.querySelectorAll("[data-copy]")) {
  button.hidden = false;
  button.addEventListener("click", async () => {
    const text = document.getElementById(button.dataset.copy);
    getSelection().selectAllChildren(text);
    // Browsers offer the clipboard API only over HTTPS and on localhost.
    if (navigator.clipboard) await navigator.clipboard.writeText(text.textContent);
    else if (!document.execCommand("copy")) return;
    button.textContent = "Copied";
    setTimeout(() => (button.textContent = "Copy"), 2000);
  });
}

// The server refuses a very large file without reading the form, so what was typed would be lost.
for (const input of document.querySelectorAll("[data-max-bytes]")) {
  const message = Object.assign(document.createElement("p"), { className: "mistake", role: "alert" });
  input.addEventListener("change", () => {
    const tooLarge = input.files[0]?.size > Number(input.dataset.maxBytes);
    input.setCustomValidity((message.textContent = tooLarge ? input.dataset.tooLarge : ""));
    input.ariaInvalid = tooLarge;
    input.closest(".field").querySelector(".mistake")?.remove();
    if (tooLarge) input.closest(".field").append(message);
  });
}
