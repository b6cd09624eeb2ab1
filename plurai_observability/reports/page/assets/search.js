// Finds text in the trials, and marks it in the open one.

const PROGRESS_MS = 300;
const MOST_FOLDS_OPENED = 30;
const MOST_MARKS = 500;
// JSON inside a JSON text is escaped again, so three levels put seven backslashes before a quote.
const ESCAPES = String.raw`\\{1,8}`;

/** Matches a phrase as it was typed, and as it looks inside JSON, whether indented or not. */
function patternOf(phrase) {
  const parts = phrase.match(/\\+|\s+|[^]/g).map((part, at, all) => {
    if (part[0] === "\\") return String.raw`\\{${part.length},${part.length * 8}}`;
    if (/\s/.test(part)) return /[,:]/.test(all[at - 1]) ? "" : String.raw`(?:\s|${ESCAPES}[nt])+`;
    if (part === '"') return all[at - 1]?.[0] === "\\" ? String.raw`\\{0,8}"` : `(?:${ESCAPES})?"`;
    const code = (character) => `u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
    if (part > "~") return `(?:${part}|${ESCAPES}(?:${code(part.toLowerCase())}|${code(part.toUpperCase())}))`;
    const plain = part.replace(/[^\w]/, "\\$&");
    if (/[[{,:]/.test(part) && at < all.length - 1) return String.raw`${plain}(?:\s|${ESCAPES}[nt])*`;
    return /[\]}]/.test(part) && /[^\s[{,:]/.test(all[at - 1] ?? " ") ? String.raw`\s*${plain}` : plain;
  });
  return new RegExp(parts.join(""), "i");
}

const joined = (texts) => [texts].flat(Infinity).filter(Boolean).join("\0");
const cellTexts = (cell) => [cell.status, spoken(cell.status), cell.reason, cell.failed, cell.undecided];
const rowText = (row) => (row.text ??= joined([row.id, row.set, row.tags, cellsOf(row).map(cellTexts)]));
const valuesOf = (pairs) => pairs.map(([, text]) => text);
const verdictTexts = (verdict) => [verdict.comment, verdict.differences];

function entryTexts(entry) {
  const name = ["tool", "model"].includes(entry.kind) && entry.title;
  return [name, entry.actor, entry.text, entry.result, entry.changes, valuesOf(entry.facts), valuesOf(entry.details)];
}

/** What happened in it. The scenario and its evals are left out, since every trial of it has them. */
function attemptTexts(attempt) {
  const entries = [attempt.sections.map((section) => section.entries), attempt.notes, attempt.support?.entries ?? []];
  return [
    attempt.reason,
    attempt.verdicts.map(verdictTexts),
    valuesOf(attempt.facts),
    entries.flat(2).map(entryTexts),
    attempt.calls.map((call) => modelCallTexts(call, attempt)),
    attempt.replaced?.map(attemptTexts),
  ];
}

/** Unpacking is nearly all of a search's time, so it is done once: a promise for each chunk. */
const chunkTexts = [];
const textsOfChunk = async (number) => (await unpack(number)).map((trial) => joined([...new Set(attemptTexts(trial).flat(Infinity))]));

/** Yields the cells whose trial matches, now and then, with the share that has been searched. */
async function* searchTrials(pattern) {
  // It goes in the grid's order, so that the failures are found first.
  const byChunk = [...Map.groupBy(rows.flatMap(cellsOf), (cell) => cell.place[0])];
  const hits = new Set();
  let due = performance.now() + PROGRESS_MS;
  for (const [done, [number, cells]] of byChunk.entries()) {
    const texts = await (chunkTexts[number] ??= textsOfChunk(number));
    for (const cell of cells) if (pattern.test(texts[cell.place[1]])) hits.add(cell);
    if (performance.now() > due) {
      yield [hits, done / chunks.length];
      // This lets the browser draw, and take the next key.
      await new Promise((resume) => setTimeout(resume));
      due = performance.now() + PROGRESS_MS;
    }
  }
  yield [hits, 1];
}

/** Opens the folds that hold a match, and the folds inside them. */
function openMatchingFolds(root, pattern, selector, limit) {
  for (let opened = 0; opened < limit; opened++) {
    const folds = [...root.querySelectorAll(selector)];
    const next = folds.find((node) => node.unfold && !node.open && pattern.test(joined(node.texts)));
    if (!next) return;
    next.unfold();
  }
}

/** Wraps each match in a mark. One match can span the pieces into which a difference was split. */
function wrapMatches(root, pattern) {
  const walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT);
  const nodes = [];
  while (walker.nextNode()) {
    const isOurs = walker.currentNode.parentElement.closest("mark.hit, button, .rerun, .legend, .long[open] > summary, .same > summary");
    if (!isOurs) nodes.push(walker.currentNode);
  }
  const marks = [];
  for (const [block, pieces] of Map.groupBy(nodes, (node) => node.parentElement.closest("code, pre, .said, b, .badge"))) {
    if (!block) continue;
    const matches = [...pieces.map((node) => node.data).join("").matchAll(new RegExp(pattern, "gi"))];
    const spans = matches.slice(0, MOST_MARKS - marks.length).map((match) => [match.index, match.index + match[0].length]);
    let offset = 0;
    for (const node of pieces) {
      const { data } = node;
      const parts = [];
      let done = 0;
      for (const [start, stop] of spans) {
        const [from, to] = [Math.max(start - offset, 0), Math.min(stop - offset, data.length)];
        if (from >= to) continue;
        marks.push(el("mark.hit", {}, data.slice(from, to)));
        parts.push(data.slice(done, from), marks.at(-1));
        done = to;
      }
      if (parts.length) node.replaceWith(...parts, data.slice(done));
      offset += data.length;
    }
    if (marks.length >= MOST_MARKS) break;
  }
  return marks;
}

/** Returns the first mark. */
function markMatches(root, patterns) {
  for (const pattern of patterns) {
    // Prompts repeat the conversation, so a model call is opened only if nothing else matches.
    const notCalls = "details:not(.call), button";
    openMatchingFolds(root, pattern, notCalls, MOST_FOLDS_OPENED);
    if (wrapMatches(root, pattern).length) continue;
    openMatchingFolds(root, pattern, "details.call", 1);
    openMatchingFolds(root, pattern, "details.call[open] details.call", 1);
    openMatchingFolds(root, pattern, notCalls, MOST_FOLDS_OPENED);
    wrapMatches(root, pattern);
  }
  const marks = root.querySelectorAll("mark.hit");
  for (const mark of marks) mark.closest("details.same")?.setAttribute("open", "");
  return [...marks].find((mark) => mark.checkVisibility());
}
