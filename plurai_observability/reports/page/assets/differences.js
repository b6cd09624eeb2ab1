// Marks where an expected value and an actual one differ.

const CONTEXT = 60;
const LONGEST_WORD = 20;
const LARGEST_TABLE = 4_000_000;
const WORD_CHARACTER = /[\p{L}\p{N}_\ud800-\udfff]/u;
// A matcher describes a value and shares no text with it, unless it lists the value's own parts.
const DESCRIPTION = /^\{"\$(?:gte?|lte?|in|not|contains|matches)": /;
const TOKEN = /[\p{L}\p{N}_]{1,20}|[^]/gu;

/** The lengths of the start and the end that two texts share, without splitting a short word. */
function sharedEnds(a, b) {
  const shared = (at, limit) => {
    let length = 0;
    while (length < limit && at(a, length) === at(b, length)) length++;
    const inWord = (text, place) => WORD_CHARACTER.test(at(text, place) ?? "");
    if (!inWord(a, length) && !inWord(b, length)) return length;
    let boundary = length;
    while (boundary > 0 && length - boundary < LONGEST_WORD && inWord(a, boundary - 1)) boundary--;
    return length - boundary < LONGEST_WORD ? boundary : length;
  };
  const shorter = Math.min(a.length, b.length);
  const start = shared((text, place) => text[place], shorter);
  return [start, shared((text, place) => text[text.length - 1 - place], shorter - start)];
}

/** For each list, whether each token is outside the longest subsequence that both have. */
function unmatchedTokens(a, b) {
  const unmatched = [a.map(() => true), b.map(() => true)];
  if (a.length * b.length > LARGEST_TABLE) return unmatched;
  const longest = Array.from({ length: a.length + 1 }, () => new Uint16Array(b.length + 1));
  for (let i = a.length - 1; i >= 0; i--)
    for (let j = b.length - 1; j >= 0; j--)
      longest[i][j] = a[i] === b[j] ? longest[i + 1][j + 1] + 1 : Math.max(longest[i + 1][j], longest[i][j + 1]);
  for (let i = 0, j = 0; i < a.length && j < b.length; ) {
    if (a[i] === b[j]) unmatched[0][i++] = unmatched[1][j++] = false;
    else if (longest[i + 1][j] >= longest[i][j + 1]) i++;
    else j++;
  }
  return unmatched;
}

/** Joins neighbouring pieces of one kind. A lone space or sign between two differences joins them. */
function stretchesOf(pieces) {
  const stretches = [];
  pieces.forEach(([text, differs], at) => {
    differs ||= text.length === 1 && pieces[at - 1]?.[1] && pieces[at + 1]?.[1];
    if (stretches.at(-1)?.differs === Boolean(differs)) stretches.at(-1).text += text;
    else if (text) stretches.push({ text, differs: Boolean(differs) });
  });
  return stretches;
}

/** The middle of a long equal stretch is folded, so that the differences are in view together. */
function equalView(text) {
  const characters = [...text];
  if (characters.length <= 3 * CONTEXT) return el("span.equal", {}, text);
  const part = (start, stop) => characters.slice(start, stop).join("");
  const middle = el("span", { hidden: true }, part(CONTEXT, -CONTEXT));
  const button = el("button.link", { texts: text }, `… ${counted(characters.length - 2 * CONTEXT, "equal character")} …`);
  button.onclick = button.unfold = () => {
    middle.hidden = false;
    button.remove();
  };
  return el("span.equal", {}, part(0, CONTEXT), button, middle, part(-CONTEXT));
}

/** Both values as nodes. Null stands for no value at all. */
function markedValues(...values) {
  if (values.includes(null)) return values.map((text) => text ?? el("span.absent", {}, "no value"));
  // Anything but a text or a structure is a number, a word or a description, and differs as a whole.
  if (!values.every((text) => /^["[{…]/.test(text)) || DESCRIPTION.test(values[0])) return values;
  const [start, end] = sharedEnds(...values);
  const tokens = values.map((text) => text.slice(start, text.length - end).match(TOKEN) ?? []);
  const unmatched = unmatchedTokens(...tokens);
  return values.map((text, side) => {
    const middle = tokens[side].map((token, at) => [token, unmatched[side][at]]);
    const stretches = stretchesOf([[text.slice(0, start), false], ...middle, [text.slice(text.length - end), false]]);
    return stretches.map((each) => (each.differs ? el("mark.differing", {}, each.text) : equalView(each.text)));
  });
}
