// Keeps a page current, and shows a refused form's message beside it. Every page works without this file.
"use strict";

const page = () => document.getElementById("page");
let drawn = page().outerHTML;
let submitting = false;

function swap(fresh) {
  const old = page();
  const focused = document.activeElement;
  const focusable = (root) => [...root.querySelectorAll("a, button, summary, [tabindex]")];
  const scrolled = [...old.querySelectorAll(".scroll")].map((box) => [box.scrollLeft, box.scrollTop]);
  // What someone may be filling in stays as it is, for as long as the server still shows it.
  for (const part of fresh.querySelectorAll("[data-keep]")) {
    const kept = old.querySelector(`[data-keep="${CSS.escape(part.dataset.keep)}"]`);
    if (kept) part.replaceWith(kept);
  }
  old.replaceWith(fresh);
  fresh.querySelectorAll(".scroll").forEach((box, index) => box.scrollTo(...(scrolled[index] ?? [0, 0])));
  const successor = focused.isConnected ? focused : focusable(fresh).find((other) => other.isEqualNode(focused));
  successor?.focus({ preventScroll: true });
}

async function refresh() {
  const { refresh: every, shown } = page().dataset;
  if (!Number(every)) return;
  await new Promise((resolve) => setTimeout(resolve, Number(every)));
  if (!document.hidden && !submitting && getSelection().isCollapsed) {
    try {
      const response = await fetch(location.href, { headers: { "X-Shown": shown } });
      if (response.status === 401) return location.reload();
      if (response.status === 200) {
        const fresh = new DOMParser().parseFromString(await response.text(), "text/html").getElementById("page");
        if (fresh.outerHTML !== drawn && !submitting) {
          drawn = fresh.outerHTML;
          swap(fresh);
        }
      }
      document.getElementById("stale").hidden = response.ok;
    } catch {
      document.getElementById("stale").hidden = false;
    }
  }
  refresh();
}

// A wide graph opens at the run's state, or else at its first.
function centreGraph() {
  const node = document.querySelector(".wide .current") ?? document.querySelector(".wide .node");
  const frame = node?.closest(".scroll");
  const middle = (element) => element.getBoundingClientRect().x + element.getBoundingClientRect().width / 2;
  frame?.scrollBy(middle(node) - middle(frame), 0);
}

document.addEventListener("submit", async (event) => {
  const form = event.target;
  const problem = form.querySelector(".problem");
  if (!problem) return;
  event.preventDefault();
  if (submitting) return;
  submitting = true;
  try {
    const body = new URLSearchParams(new FormData(form, event.submitter));
    const response = await fetch(form.action, { method: "POST", body });
    if (response.redirected) return location.replace(response.url);
    problem.textContent = (await response.json()).detail;
  } catch {
    problem.textContent = "The server did not answer. Reload the page to see whether this was recorded.";
  }
  submitting = false;
});

const address = new URL(location.href);
if (address.searchParams.has("done")) {
  address.searchParams.delete("done");
  history.replaceState(null, "", address);
}
centreGraph();
refresh();
