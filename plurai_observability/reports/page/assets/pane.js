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
    el("span.muted", {}, `trial ${cell.trial} · ${trial.measures}`),
    trial.replaced.length > 0 && badge(`attempt ${trial.replaced.length + 1}`),
    trial.url && el("a", { href: trial.url, target: "_blank", rel: "noreferrer" }, "Open the trace ↗"),
  );
}

function rerunView(trial) {
  const code = el("code", {}, trial.rerun);
  return el("div.rerun", {}, code, copyButton(code));
}

function singleView([cell], [trial]) {
  if (!trial) return el("p.muted", {}, "No trial of this scenario has finished.");
  return [
    trialFacts(cell, trial),
    outcomeView(trial),
    rerunView(trial),
    attemptView(trial),
    turnHeading("After the trial"),
    notesView(trial),
  ];
}

const conduct = (entry) => JSON.stringify({ ...entry, measures: "", details: [] });
const conductOf = (entries) => (entries ?? []).filter((entry) => entry.kind !== "note").map(conduct);

/** The entries, with a mark on each that the other side lacks. */
function contrastedView(entries, others) {
  const unmatched = conductOf(others);
  const view = entriesView(entries);
  entries.forEach((entry, at) => {
    const twin = unmatched.indexOf(conduct(entry));
    if (twin >= 0) unmatched.splice(twin, 1);
    else if (entry.kind !== "note") view.children[at].classList.add("differs");
  });
  return view;
}

function pairedView(cells, trials) {
  const both = (draw) =>
    el("div.sides", {}, trials.map((trial, side) => el("div", {}, trial && [el("div.side", {}, SIDES[side]), draw(trial, side)])));
  const turns = trials.map((trial) => new Map(trial?.sections.map((section) => [section.title, section.entries])));
  const titles = new Set(turns.toSorted((a, b) => b.size - a.size).flatMap((each) => [...each.keys()]));
  const isPair = trials.every(Boolean);
  const agrees = (title) => String(conductOf(turns[0].get(title))) === String(conductOf(turns[1].get(title)));
  const isAllSame = [...titles].every(agrees);
  const turnView = (title) => {
    const entries = turns.map((each) => each.get(title));
    const isSame = agrees(title);
    const body = both((_, side) => {
      if (!entries[side]) return el("p.muted", {}, "No such turn.");
      return isPair ? contrastedView(entries[side], entries[1 - side]) : entriesView(entries[side]);
    });
    if (!isSame) return [turnHeading(title, isPair && badge("differs", "accent")), body];
    const opening = el("span.name.muted", {}, entries[0][0]?.text.slice(0, SHORT_VALUE));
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
    [...titles].map(turnView),
    turnHeading("After the trial"),
    both((trial) => [rerunView(trial), notesView(trial)]),
  ];
}

let latestDrawing = 0;

async function drawPane(row, cells, picker, close) {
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
  pane.replaceChildren(head, el("div.pane-body", {}, (cells.length > 1 ? pairedView : singleView)(cells, trials)));
  pane.scrollTop = 0;
  if (hadFocus) pane.focus({ preventScroll: true });
}
