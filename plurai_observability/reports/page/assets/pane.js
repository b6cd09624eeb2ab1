// The open trial, or a comparison's two trials turn by turn.

const pane = byId("pane");
const SIDES = ["Old", "New"];

function copyButton(code) {
  const button = el("button.plain", {}, "Copy");
  button.onclick = async () => {
    getSelection().selectAllChildren(code);
    try {
      await navigator.clipboard.writeText(code.textContent);
      button.textContent = "Copied";
    } catch {
      button.textContent = "Selected";
    }
  };
  return button;
}

function trialFacts(cell, trial) {
  return el(
    "div.standing",
    {},
    badge(spoken(cell.status), toneOf(cell.status)),
    toneOf(cell.status) === "bad" && el("span.bad", {}, "The agent's failure"),
    el("span.muted", {}, `trial ${cell.trial} · ${trial.measures}`),
    trial.replaced.length > 0 && badge(`attempt ${trial.replaced.length + 1}`),
    trial.url && el("a", { href: trial.url, target: "_blank", rel: "noreferrer" }, "Open the trace ↗"),
  );
}

function rerunView(trial) {
  const code = el("code", {}, trial.rerun);
  return el("div.rerun", {}, code, copyButton(code));
}

const LEGEND = {
  "is-bad": "a tool's error, or the agent's fault",
  "is-injected": "injected by the scenario",
  "is-warn": "a fault that is not the agent's",
  differs: "only in this run",
  changed: "in both runs, with another outcome",
  moved: "in both runs, in another order",
};

const MARK_BADGES = { changed: "outcome changed", moved: "order changed" };

/** It is filled in once the pane is drawn, with only the marks that the pane uses. */
const legendView = () => el("ul.legend", { ariaLabel: "Legend of the conversation" });

function fillLegend() {
  const used = Object.entries(LEGEND).filter(([mark]) => pane.querySelector(`.entry.${mark}`));
  pane.querySelector(".legend")?.append(...used.map(([mark, text]) => el("li", {}, el(`span.sample.${mark}`, {}), text)));
}

function singleView([cell], [trial]) {
  if (!trial) return el("p.muted", {}, "No trial of this scenario has finished.");
  return [
    trialFacts(cell, trial),
    outcomeView(trial),
    rerunView(trial),
    legendView(),
    attemptView(trial),
    turnHeading("After the trial"),
    notesView(trial),
  ];
}

/** What the agent and the user did, without what differs between two runs that did the same. */
const conductOf = (entries = []) =>
  entries
    .filter((entry) => !["note", "model"].includes(entry.kind))
    .map((entry) => {
      const key = JSON.stringify({ ...entry, measures: "", details: [] });
      return { entry, key, request: entry.kind === "tool" ? JSON.stringify([entry.title, entry.text, entry.actor]) : key };
    });

/**
 * Gives the marks of each entry that has any. It `differs` if the other side lacks it. A call that
 * both sides made has `changed` if its outcome did, and `moved` if its place did.
 */
function contrast(sides) {
  const conducts = sides.map(conductOf);
  const marks = new Map();
  const mark = (name, ...steps) => steps.forEach(({ entry }) => marks.set(entry, [...(marks.get(entry) ?? []), name]));
  for (const likeness of ["key", "request"]) {
    const [left, right] = conducts.map((own) => own.filter((step) => !step.twin));
    const twins = Map.groupBy(right, (step) => step[likeness]);
    for (const step of left) {
      step.twin = twins.get(step[likeness])?.shift();
      if (!step.twin) continue;
      step.twin.twin = step;
      if (likeness === "request") mark("changed", step, step.twin);
    }
  }
  mark("differs", ...conducts.flat().filter((step) => !step.twin));
  const [left, right] = conducts.map((own) => own.filter((step) => step.twin));
  left.forEach((step, at) => step.twin !== right[at] && step.key !== right[at].key && mark("moved", step, right[at]));
  return marks;
}

function contrastedView(entries, trial, marks) {
  const view = entriesView(entries, trial);
  entries.forEach((entry, at) => {
    for (const mark of marks.get(entry) ?? []) {
      view.children[at].classList.add(mark);
      if (mark in MARK_BADGES) view.children[at].querySelector(".who b").after(badge(MARK_BADGES[mark], "accent"));
    }
  });
  return view;
}

function pairedView(cells, trials) {
  const both = (draw) =>
    el("div.sides", {}, trials.map((trial, side) => el("div", {}, trial && [el("div.side", {}, SIDES[side]), draw(trial, side)])));
  const turns = trials.map((trial) => new Map(trial?.sections.map((section) => [section.title, section.entries])));
  const titles = new Set(turns.toSorted((a, b) => b.size - a.size).flatMap((each) => [...each.keys()]));
  const isPair = trials.every(Boolean);
  const marksByTurn = new Map([...titles].map((title) => [title, contrast(turns.map((each) => each.get(title)))]));
  const isAllSame = [...marksByTurn.values()].every((marks) => !marks.size);
  const turnView = (title) => {
    const entries = turns.map((each) => each.get(title));
    const marks = marksByTurn.get(title);
    const body = both((trial, side) => {
      if (!entries[side]) return el("p.muted", {}, "No such turn.");
      return contrastedView(entries[side], trial, isPair ? marks : new Map());
    });
    if (!isPair) return [turnHeading(title), body];
    const isReordered = [...marks.values()].flat().every((mark) => mark === "moved");
    if (marks.size) return [turnHeading(title, badge(isReordered ? "only the order differs" : "differs", "accent")), body];
    const opening = el("span.name.muted", {}, entries[0]?.[0]?.text.slice(0, SHORT_VALUE));
    return el("details.same", { open: isAllSame }, el("summary.turn", {}, title, badge("same"), opening), body);
  };
  const heads = trials.map((trial, side) =>
    el(
      "div",
      {},
      el("h3", {}, SIDES[side], " ", badge(labels[side])),
      trial ? [trialFacts(cells[side], trial), outcomeView(trial)] : el("p.muted", {}, "This run has no such trial."),
    ),
  );
  return [
    el("div.sides", {}, heads),
    legendView(),
    [...titles].map(turnView),
    turnHeading("After the trial"),
    both((trial) => [rerunView(trial), notesView(trial)]),
  ];
}

let latestDrawing = 0;

/** `patterns` are what a search found in these trials, which the pane then goes to. */
async function drawPane(row, cells, picker, close, patterns) {
  const drawing = ++latestDrawing;
  const trials = await Promise.all(cells.map((cell) => cell && loadTrial(cell)));
  if (drawing !== latestDrawing) return;
  const hadFocus = pane.contains(document.activeElement);
  const head = el(
    "div.pane-head",
    {},
    el("button.plain.back", { onclick: close }, "‹ Back"),
    el("h2", {}, row.id),
    row.tags.map((tag) => badge(tag)),
    row.edited && badge("scenario edited", "warn"),
    picker,
  );
  const body = el("div.pane-body", {}, row.note && el("p.notice", {}, row.note), (cells.length > 1 ? pairedView : singleView)(cells, trials));
  pane.replaceChildren(head, body);
  fillLegend();
  pane.scrollTop = 0;
  const hit = markMatches(body, patterns);
  if (hit) scrollToHit(hit);
  if (hadFocus) pane.focus({ preventScroll: true });
}

function scrollToHit(hit) {
  // This also scrolls any box of its own that a long text is in.
  hit.scrollIntoView({ block: "center" });
  byId("explorer").scrollIntoView({ block: "nearest" });
}
