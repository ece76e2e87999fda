// Single-key shortcuts. An element claims its key with aria-keyshortcuts; j and k walk the page's articles.

export function listenForKeys() {
  addEventListener("keydown", (event) => {
    const typing = event.target.closest("input, textarea, select") || event.defaultPrevented;
    if (typing || event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog")) return;
    if (event.key === "j" || event.key === "k") return step(event.key === "j" ? 1 : -1);
    const target = document.querySelector(`[aria-keyshortcuts~="${CSS.escape(event.key)}"]`);
    if (!target) return;
    event.preventDefault();
    if (target.matches("input")) target.select();
    else target.click();
  });
}

function step(by) {
  const articles = [...document.querySelectorAll("main article")];
  articles[articles.indexOf(document.activeElement.closest("article")) + by]?.focus();
}
