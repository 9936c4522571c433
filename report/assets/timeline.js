// The timeline of report.html: operations to scale, in lanes by client or node, to zoom and to search.
// Text from the history enters the page only as text nodes.

/**
 * An operation as page/timeline.rs writes it.
 * @typedef {[name: string, values: string, keys: string[], outcome: string, error: string,
 *   client: string, node: string, call: number, done: number | null, line: number]} Row
 */

/**
 * @typedef {object} Setting
 * @property {boolean} timed Whether places are seconds, or else events.
 * @property {number} start
 * @property {number} end
 * @property {[number, number]} complete Between these, no operation is left out.
 * @property {number} middle The operation to begin at.
 * @property {{title: string, rows: number[], culprit: number}[]} witnesses
 * @property {[text: string, from: number, to: number][]} faults
 */

/** @typedef {ReturnType<typeof operation>} Operation */

const GUTTER = 92;
const LANE = 22;
const AXIS = 24;
/** The advance of a character of a bar's label. */
const CHAR = 6.7;
const FAULT_ROWS_MAX = 3;
const KEYS_MAX = 300;
const CLIENTS_MAX = 24;
const { compare } = new Intl.Collator("en", { numeric: true });

/**
 * @template {Element} T
 * @param {string} id
 * @param {new () => T} type
 * @returns {T}
 */
function part(id, type) {
  const element = document.getElementById(id);
  if (element instanceof type) return element;
  throw new Error(`the page has no #${id}`);
}

/** @param {Row} row */
function operation([name, values, keys, outcome, error, client, node, call, done, line]) {
  // Times are for display, and a recorder's clock may step back.
  const end = Math.max(call, done ?? setting.end);
  const text = [name, ...keys, values, outcome, error, `client ${client}`, node].join(" ");
  const label = `${name} ${values}`.trim();
  return { label, keys, outcome, error, client, node, call, done, end, line, text };
}

/** @type {Setting} */
const setting = JSON.parse(part("setting", HTMLScriptElement).text);
/** @type {Operation[]} */
const operations = JSON.parse(part("rows", HTMLScriptElement).text).map(operation);
/** Those of the witness that was last asked for. @type {Set<Operation>} */
let witnessed = new Set();
const view = part("view", HTMLDivElement);
const canvas = part("lanes", SVGSVGElement);
const search = part("search", HTMLInputElement);
const keyMenu = part("key", HTMLSelectElement);

const state = {
  from: setting.start,
  to: setting.end,
  /** Those on the chosen key. */
  shown: operations,
  /** The lane of each operation in view. @type {Map<Operation, number>} */
  lanes: new Map(),
  /** Those that the search matches. @type {Set<Operation>} */
  found: new Set(),
  /** @type {Operation | undefined} */
  chosen: undefined,
};

/**
 * Puts intervals, sorted by their starts, on as few rows as hold them.
 * @param {[number, number][]} intervals
 * @returns {number[]} The row of each.
 */
function pack(intervals) {
  /** @type {number[]} */
  const ends = [];
  return intervals.map(([from, to]) => {
    const free = ends.findIndex((end) => end < from);
    const row = free < 0 ? ends.length : free;
    ends[row] = to;
    return row;
  });
}

const faultRows = pack(setting.faults.map(([, from, to]) => [from, to]));
const top = AXIS + LANE * Math.min(FAULT_ROWS_MAX, Math.max(-1, ...faultRows) + 1);

const clients = [...new Set(operations.map((op) => op.client))].sort(compare);

/**
 * Gives each client a lane or, where they are too many, packs the operations by node, below those
 * of the witness.
 * @param {Operation[]} visible
 * @returns {string[]} The name of each lane.
 */
function assignLanes(visible) {
  if (clients.length <= CLIENTS_MAX) {
    state.lanes = new Map(visible.map((op) => [op, clients.indexOf(op.client)]));
    return clients.map((client) => `client ${client}`);
  }
  /** @type {(op: Operation) => string} */
  const group = (op) => (witnessed.has(op) ? "witness" : op.node || "clients");
  const others = [...new Set(visible.filter((op) => !witnessed.has(op)).map(group))];
  /** @type {string[]} */
  const names = [];
  state.lanes = new Map();
  for (const name of ["witness", ...others.sort(compare)]) {
    const members = visible.filter((op) => group(op) === name);
    const first = names.length;
    pack(members.map((op) => [op.call, op.end])).forEach((row, at) => {
      state.lanes.set(members[at], first + row);
      names[first + row] = name;
    });
  }
  return names;
}

/**
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 * @param {string} [text]
 * @returns {SVGElement}
 */
function shape(tag, attributes, text = "") {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, `${value}`);
  element.textContent = text;
  return element;
}

/** The pixels that a second, or an event, takes. */
let scale = 1;

/** @param {number} place @returns {number} */
function x(place) {
  return GUTTER + (Math.min(Math.max(place, state.from), state.to) - state.from) * scale;
}

/** @param {Operation} op @returns {number} */
function y(op) {
  return top + LANE * (state.lanes.get(op) ?? 0);
}

/** @param {number} from @param {number} to @param {number} above @returns {string} */
function box(from, to, above) {
  const width = Math.max(1.5, x(to) - x(from)).toFixed(1);
  return `M${x(from).toFixed(1)} ${above + 3}h${width}v${LANE - 6}h-${width}z`;
}

/**
 * As much of `text` as fits between two places.
 * @param {string} text @param {number} from @param {number} to @param {number} above
 * @returns {SVGElement[]}
 */
function caption(text, from, to, above) {
  const room = Math.floor((x(to) - x(from) - 6) / CHAR);
  if (room < 5) return [];
  const fitted = text.length > room ? `${text.slice(0, room - 1)}…` : text;
  return [shape("text", { class: "label", x: x(from) + 4, y: above + 15 }, fitted)];
}

/** @param {number} place @param {number} decimals @returns {string} */
function when(place, decimals) {
  return setting.timed ? `${place.toFixed(decimals)} s` : `event ${place}`;
}

/** @param {number} bottom @returns {SVGElement[]} */
function axis(bottom) {
  const rough = 110 / scale;
  const power = 10 ** Math.floor(Math.log10(rough));
  const round = [1, 2, 5].map((n) => n * power).find((step) => step >= rough) ?? 10 * power;
  const step = setting.timed ? round : Math.max(1, round);
  const decimals = Math.max(0, -Math.floor(Math.log10(step)));
  const places = Array.from({ length: 20 }, (_, n) => (Math.ceil(state.from / step) + n) * step);
  return places
    .filter((place) => place < state.to)
    .flatMap((place) => [
      shape("path", { class: "rule", d: `M${x(place)} 4V${bottom}` }),
      shape("text", { class: "quiet", x: x(place) + 4, y: 16 }, when(place, decimals)),
    ]);
}

/** Tints the stretches of which the page holds only some operations.
 * @param {number} height @returns {SVGElement[]} */
function gaps(height) {
  const [first, last] = setting.complete;
  const stretches = [
    [setting.start, first],
    [last, setting.end],
  ];
  return stretches.flatMap(([from, to]) => [
    shape("rect", { class: "gap", x: x(from), width: x(to) - x(from), height }),
    ...caption("the page leaves out operations here", from, to, height - LANE),
  ]);
}

/** @returns {SVGElement[]} */
function faults() {
  const name = shape("text", { class: "quiet", x: 8, y: AXIS + 15 }, top > AXIS ? "faults" : "");
  const spans = setting.faults.flatMap(([text, from, to], at) => {
    if (to < state.from || from > state.to) return [];
    const above = AXIS + LANE * Math.min(faultRows[at], FAULT_ROWS_MAX - 1);
    const span = shape("path", { class: "span", d: box(from, to, above) });
    span.append(shape("title", {}, text));
    return [span, ...caption(text, from, to, above)];
  });
  return [name, ...spans];
}

/** One path for each style, so that thousands of operations cost a handful of elements.
 * @param {Operation[]} visible @returns {SVGElement[]} */
function bars(visible) {
  /** @type {(style: string, has: (op: Operation) => boolean) => SVGElement} */
  const layer = (style, has) => {
    const boxes = visible.filter(has).map((op) => box(op.call, op.end, y(op)));
    return shape("path", { class: style, d: boxes.join("") });
  };
  const outcomes = ["ok", "mismatch", "failed", "unknown"];
  return [
    ...outcomes.map((outcome) => layer(`bars ${outcome}`, (op) => op.outcome === outcome)),
    layer("witnessed", (op) => witnessed.has(op)),
    layer("found", (op) => state.found.has(op)),
    layer("chosen", (op) => op === state.chosen),
    ...visible.flatMap((op) => caption(op.label, op.call, op.end, y(op))),
  ];
}

function draw() {
  scale = (view.clientWidth - GUTTER - 8) / (state.to - state.from);
  const visible = state.shown.filter((op) => op.end >= state.from && op.call <= state.to);
  const names = assignLanes(visible).map((name, lane) =>
    shape("text", { class: "quiet", x: 8, y: top + LANE * lane + 15 }, name),
  );
  const height = top + LANE * (names.length + 1);
  canvas.setAttribute("height", `${height}`);
  canvas.replaceChildren(
    ...gaps(height),
    ...axis(height - LANE),
    ...faults(),
    ...bars(visible),
    ...names,
  );
}

/** Shows `span` from `from` on, as far as the history reaches.
 * @param {number} from @param {number} span */
function look(from, span) {
  const whole = setting.end - setting.start;
  const width = Math.min(Math.max(span, setting.timed ? 1e-8 : 4), whole);
  state.from = Math.min(Math.max(from, setting.start), setting.end - width);
  state.to = state.from + width;
  draw();
}

/** @param {Operation[]} some */
function frame(some) {
  const from = some.reduce((first, op) => Math.min(first, op.call), setting.end);
  const to = some.reduce((last, op) => Math.max(last, op.done ?? op.call), from);
  look(from - (to - from) * 0.1, (to - from) * 1.2);
}

/** @param {number} factor @param {number} [about] The place that stays where it is. */
function zoom(factor, about) {
  const chosen = state.chosen?.call ?? Number.NaN;
  const fixed =
    about ?? (chosen >= state.from && chosen <= state.to ? chosen : (state.from + state.to) / 2);
  look(fixed - (fixed - state.from) * factor, (state.to - state.from) * factor);
}

/** @param {number} share Of the width in view. */
function pan(share) {
  look(state.from + (state.to - state.from) * share, state.to - state.from);
}

/** @param {Operation} op @returns {string} */
function describe(op) {
  const keys = op.keys.length > 0 ? ` on ${op.keys.join(", ")}` : "";
  const error = op.error ? ` (${op.error})` : "";
  const node = op.node ? ` on ${op.node}` : "";
  const end = op.done === null ? "with no reply" : `to ${when(op.done, 6)}`;
  const witness = setting.witnesses.find(({ rows }) => rows.some((at) => operations[at] === op));
  return (
    `${op.label}${keys}: ${op.outcome}${error}. Client ${op.client}${node}, ` +
    `from ${when(op.call, 6)} ${end}, at line ${op.line}.` +
    (witness ? ` In the witness: ${witness.title}.` : "")
  );
}

/** Describes `op`, and brings it into view.
 * @param {Operation} op */
function choose(op) {
  state.chosen = op;
  part("chosen", HTMLParagraphElement).textContent = describe(op);
  const span = state.to - state.from;
  look(op.end < state.from || op.call > state.to ? op.call - span / 3 : state.from, span);
  view.scrollTop = Math.min(
    Math.max(view.scrollTop, y(op) + 2 * LANE - view.clientHeight),
    y(op) - top,
  );
}

/** Goes to the next match or, without a search, to the next operation.
 * @param {1 | -1} direction */
function step(direction) {
  const { shown, found, chosen } = state;
  const here = chosen ? shown.indexOf(chosen) : -1;
  for (let n = 1; n <= shown.length; n++) {
    const op = shown.at((here + direction * n) % shown.length);
    if (op && (found.has(op) || search.value.trim() === "")) return choose(op);
  }
}

/** Applies the key and the search. A number matches only whole, so that 57 does not find 575. */
function filter() {
  const key = keyMenu.value;
  state.shown = operations.filter((op) => key === "" || op.keys.includes(key));
  const query = search.value.trim();
  const literal = query.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
  const pattern = new RegExp(literal.replace(/^\d/, "(?<!\\d)$&").replace(/\d$/, "$&(?!\\d)"), "i");
  state.found = new Set(query === "" ? [] : state.shown.filter((op) => pattern.test(op.text)));
  const where = key === "" ? "" : ` on ${key}`;
  part("matches", HTMLSpanElement).textContent =
    query === "" ? "" : `${state.found.size} found${where}`;
  draw();
}

/** @param {number} rank Among the witnesses. */
function showWitness(rank) {
  const { rows, culprit } = setting.witnesses[rank];
  const some = rows.map((at) => operations[at]);
  witnessed = new Set(some);
  const keys = new Set(some.flatMap((op) => op.keys));
  keyMenu.value = keys.size === 1 ? [...keys][0] : "";
  filter();
  frame(some);
  choose(operations[culprit]);
}

/** @param {MouseEvent} event @returns {number} The place under the pointer. */
function under(event) {
  return state.from + (event.clientX - canvas.getBoundingClientRect().left - GUTTER) / scale;
}

/** @param {MouseEvent} event */
function pick(event) {
  const [place, down] = [under(event), event.clientY - canvas.getBoundingClientRect().top];
  /** @type {(op: Operation) => number} */
  const pixels = (op) => Math.max(op.call - place, place - op.end, 0) * scale;
  const near = [...state.lanes.keys()].filter(
    (op) => down >= y(op) && down < y(op) + LANE && pixels(op) < 6,
  );
  if (near.length > 0) choose(near.reduce((best, op) => (pixels(op) < pixels(best) ? op : best)));
}

function listenToPointer() {
  /** Where the button went down. @type {{place: number, pixel: number} | undefined} */
  let grip;
  canvas.addEventListener("pointerdown", (event) => {
    grip = { place: under(event), pixel: event.clientX };
    canvas.setPointerCapture(event.pointerId);
  });
  canvas.addEventListener("pointermove", (event) => {
    if (grip && event.buttons) look(state.from + grip.place - under(event), state.to - state.from);
  });
  canvas.addEventListener("pointerup", (event) => {
    if (grip && Math.abs(event.clientX - grip.pixel) < 4) pick(event);
    grip = undefined;
  });
  canvas.addEventListener("wheel", (event) => {
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    zoom(Math.exp(event.deltaY / 300), under(event));
  });
}

function listenToControls() {
  /** @type {[button: string, keys: string[], act: () => void][]} */
  const actions = [
    ["zoom-in", ["+", "="], () => zoom(0.5)],
    ["zoom-out", ["-"], () => zoom(2)],
    ["next", ["n", "N"], () => step(1)],
    ["previous", ["p", "P"], () => step(-1)],
    ["whole", ["Home"], () => frame(state.shown)],
    ["", ["ArrowLeft"], () => pan(-0.2)],
    ["", ["ArrowRight"], () => pan(0.2)],
  ];
  for (const [button, , act] of actions) {
    if (button) part(button, HTMLButtonElement).addEventListener("click", act);
  }
  view.addEventListener("keydown", (event) => {
    const action = actions.find(([, keys]) => keys.includes(event.key));
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action[2]();
  });
  search.addEventListener("input", filter);
  search.addEventListener("keydown", (event) => {
    if (event.key === "Enter") step(event.shiftKey ? -1 : 1);
  });
  keyMenu.addEventListener("change", filter);
  for (const link of document.querySelectorAll("[data-witness]")) {
    link.addEventListener("click", () => showWitness(Number(link.getAttribute("data-witness"))));
  }
  addEventListener("resize", draw);
}

function begin() {
  const first = setting.witnesses.flatMap(({ rows }) => rows.map((at) => operations[at]));
  const keys = new Set([...first, ...operations].flatMap((op) => op.keys));
  keyMenu.append(
    ...[...keys]
      .slice(0, KEYS_MAX)
      .sort(compare)
      .map((key) => new Option(`Key ${key}`, key)),
  );
  keyMenu.hidden = keys.size < 2;
  listenToPointer();
  listenToControls();
  if (setting.witnesses.length > 0) return showWitness(0);
  filter();
  frame(operations.slice(Math.max(0, setting.middle - 20), setting.middle + 20));
  choose(operations[setting.middle]);
}

begin();
