// The page's data, and the one way that text gets into the document.

const byId = (id) => document.getElementById(id);
const { labels, rows } = JSON.parse(byId("index").textContent);
const chunks = document.querySelectorAll("script.chunk");
const CHUNKS_KEPT = 8;
const unpacked = new Map();

/** Strings among the children become text nodes, so nothing is ever parsed as HTML. */
function el(name, properties, ...children) {
  const [tag, ...classes] = name.split(".");
  const node = document.createElement(tag);
  if (classes.length) node.className = classes.join(" ");
  Object.assign(node, properties);
  for (const child of children.flat(Infinity)) if (child) node.append(child);
  return node;
}

async function unpack(number) {
  const binary = atob(chunks[number].textContent);
  const bytes = new Uint8Array(binary.length);
  for (let at = 0; at < binary.length; at++) bytes[at] = binary.charCodeAt(at);
  // The stream is read directly, since going through a Response takes twice as long.
  const { readable, writable } = new DecompressionStream("gzip");
  const [reader, writer, decoder] = [readable.getReader(), writable.getWriter(), new TextDecoder()];
  writer.write(bytes);
  writer.close();
  let json = "";
  for (let part; !(part = await reader.read()).done; ) json += decoder.decode(part.value, { stream: true });
  return JSON.parse(json);
}

async function loadTrial({ place: [number, position] }) {
  if (!unpacked.has(number)) {
    if (unpacked.size >= CHUNKS_KEPT) unpacked.delete(unpacked.keys().next().value);
    unpacked.set(number, unpack(number));
  }
  return (await unpacked.get(number))[position];
}

const cellsOf = (row) => row.sides.flatMap((cells) => cells ?? []);

function toneOf(status) {
  if (status === "passed") return "good";
  return ["failed", "agent_raised", "timed_out"].includes(status) ? "bad" : "warn";
}

/** The trial that a reader wants first: a failure, or on a comparison's old side a contrast. */
function bestCell(row, side, cells = row.sides[side] ?? []) {
  const isOld = side < row.sides.length - 1;
  const other = isOld ? bestCell(row, side + 1) : undefined;
  const tones = other && other.status !== "passed" ? ["good", "bad"] : ["bad", "warn"];
  if (!isOld && row.group === "fixed") tones.unshift("good");
  for (const tone of tones) {
    const fitting = cells.filter((cell) => toneOf(cell.status) === tone);
    // Trials of one number play the same script.
    if (fitting.length) return fitting.find((cell) => cell.trial === other?.trial) ?? fitting[0];
  }
  return cells[0];
}
