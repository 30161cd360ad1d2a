"use strict";
// Paints the drawing of layout.go on canvases. page.js adds the interaction.

const data = JSON.parse(document.getElementById("data").textContent);
const view = { from: 0, to: data.width, pixels: 1 };

const INK = "#1c2430", MUTED = "#5a6575", RED = "#d81b1b", GREEN = "#1f9254", BLUE = "#2f6fde", RETRY = "#8a4a00";
const STATES = {
  Pending: "#e4dcf7", Attaching: "#bfdcf7", Attached: "#9fdfd8", Annotated: "#c5e8bd", Failed: "#fbc98a",
  Detaching: "#e6cfe0", Detached: "#d9d2c5", Unmanaged: "#dfe3ea", "No daemon": "#b9c0cb",
};
const MARKS = { step: MUTED, start: GREEN, crash: INK, reboot: "#8b2fc9", fault: RED, failure: RED };

// lastWhere returns the index of the last item that passes, in a list whose
// passing items come first, or -1.
function lastWhere(list, passes) {
  let low = 0, high = list.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (passes(list[middle])) low = middle + 1; else high = middle;
  }
  return low - 1;
}

const itemAt = (list, x) => list[lastWhere(list, item => item.x <= x)];
const pixel = x => (x - view.from) / (view.to - view.from) * view.pixels;
const place = px => view.from + px / view.pixels * (view.to - view.from);
const endTime = data.instants.at(-1).t;

function placeOfTime(t) {
  const i = Math.max(lastWhere(data.instants, instant => instant.t <= t), 0);
  const a = data.instants[i], b = data.instants[i + 1];
  return b ? a.to + (t - a.t) / (b.t - a.t) * (b.x - a.to) : a.x;
}

function timeOfPlace(x) {
  const i = Math.max(lastWhere(data.instants, instant => instant.x <= x), 0);
  const a = data.instants[i], b = data.instants[i + 1];
  return b && x > a.to ? a.t + (x - a.to) / (b.x - a.to) * (b.t - a.t) : a.t;
}

function timeText(t) {
  if (t === 0) return "0s";
  if (t < 0.001) return +(t * 1e6).toFixed(1) + "µs";
  if (t < 1) return +(t * 1e3).toFixed(t < 0.1 ? 2 : 1) + "ms";
  const ms = Math.round(t * 1000), h = Math.floor(ms / 3.6e6), m = Math.floor(ms / 6e4) % 60, s = ms % 6e4 / 1000;
  return (h ? h + "h" : "") + (m || h && s ? m + "m" : "") + (s ? s + "s" : "");
}

// when returns a time by the wall clock, in UTC, if the recording has one.
const stamp = t => new Date(Date.parse(data.began) + Math.round(t * 1000)).toISOString();
const when = t => data.began ? stamp(t) : timeText(t);

const isMismatch = facts => facts.annotated && !facts.enforced && !facts.unseen;

for (const lane of data.lanes) {
  for (const list of [lane.states ??= [], lane.facts ??= []]) {
    list.forEach((item, i) => {
      item.to = list[i + 1]?.x ?? data.width;
      item.until = list[i + 1]?.t ?? endTime;
    });
  }
  lane.faults ??= [];
  lane.notes ??= [];
  lane.retries = lane.states.flatMap(state => (state.retries ?? []).map((t, i) =>
    ({ t, x: Math.min(Math.max(placeOfTime(t), state.x), state.to), number: i + 1, state })));
  lane.mismatches = lane.facts.filter(isMismatch);
  lane.failures = lane.retries.length + lane.states.filter(state => state.state === "Failed").length;
}

function context(canvas, width, height) {
  canvas.width = Math.round(width * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  const c = canvas.getContext("2d");
  c.scale(devicePixelRatio, devicePixelRatio);
  c.font = "11px system-ui, sans-serif";
  c.textBaseline = "middle";
  return c;
}

// bar fills an item's stretch, at least so many pixels of it, and returns the
// part that is in view.
function bar(c, item, top, height, colour, least = 1) {
  if (item.to < view.from || item.x > view.to) return { left: 0, width: 0 };
  const left = Math.min(Math.max(Math.round(pixel(item.x)), 0), view.pixels - least);
  const width = Math.max(Math.min(Math.round(pixel(item.to)), view.pixels) - left, least);
  c.fillStyle = colour;
  c.fillRect(left, top, width, height);
  return { left, width };
}

// label writes the first of the texts that fits the box.
function label(c, box, y, colour, ...texts) {
  const text = box.width > 8 && texts.find(text => c.measureText(text).width + 5 <= box.width);
  if (!text) return;
  c.fillStyle = colour;
  c.fillText(text, box.left + 3, y);
}

// spaced calls paint for the items in view, leaving out those that would touch.
function spaced(items, gap, paint) {
  let last = -Infinity;
  for (const item of items) {
    const px = Math.round(pixel(item.x));
    if (px >= 0 && px <= view.pixels && px - last >= gap) paint(last = px, item);
  }
}

function paintFault(c, px, top, size) {
  c.beginPath();
  c.moveTo(px - size * 0.6, top);
  c.lineTo(px + size * 0.6, top);
  c.lineTo(px, top + size);
  c.fillStyle = RED;
  c.fill();
}

function paintNote(c, px, top, size) {
  c.beginPath();
  c.arc(px, top + size / 2, size / 2, 0, 2 * Math.PI);
  c.fillStyle = INK;
  c.fill();
}

function paintMismatch(c, item, top, height) {
  const box = bar(c, item, top, height, RED, 3);
  if (height >= 12) label(c, box, top + height / 2 + 0.5, "#fff", "annotated, NOT enforced", "NOT enforced", "!");
}

// paintBackground shades the instants that are wide enough not to flicker.
function paintBackground(c, top, height) {
  for (const instant of data.instants) {
    if (pixel(instant.to) - pixel(instant.x) >= 5) bar(c, instant, top, height, "#edf0f5");
  }
}

function paintMarkLines(c, top, height) {
  spaced(data.marks.filter(mark => ["crash", "reboot", "failure"].includes(mark.kind)), 4, (px, mark) => {
    c.fillStyle = MARKS[mark.kind];
    c.fillRect(px - 1, top, 2, height);
  });
}

const ROOMY = { height: 54, fault: 8, top: 9, state: 22, band: 7 };
const COMPACT = { height: 20, fault: 5, top: 3, state: 9, band: 3 };

function paintLane(canvas, lane, size) {
  const c = context(canvas, view.pixels, size.height), bands = size.top + size.state + 1, roomy = size === ROOMY;
  paintBackground(c, 0, size.height);
  for (const state of lane.states) {
    const box = bar(c, state, size.top, size.state, STATES[state.state]);
    if (box.width > 5) {
      c.fillStyle = "#fff";
      c.fillRect(box.left, size.top, 1, size.state);
    }
    if (!roomy) continue;
    const texts = [state.state];
    if (state.state === "Failed") {
      const times = state.retries ? `Failed ×${state.retries.length + 1}` : "Failed";
      texts.unshift(`${times}: ${data.texts[state.text].replace(" failed:", ":")}`, `${times}: ${data.texts[state.text].split(" ")[0]}`, times);
    }
    label(c, box, size.top + size.state / 2 - (state.retries ? 2 : 0), INK, ...texts);
  }
  for (const facts of lane.facts) {
    if (facts.enforced) bar(c, facts, bands, size.band, GREEN);
    if (facts.annotated) bar(c, facts, bands + size.band + (roomy ? 1 : 0), size.band, BLUE);
  }
  c.fillStyle = RETRY;
  spaced(lane.retries, 3, px => c.fillRect(px, bands - (roomy ? 6 : 4), 1, roomy ? 5 : 3));
  paintMarkLines(c, 0, size.height);
  for (const facts of lane.mismatches) paintMismatch(c, facts, bands, 2 * size.band + (roomy ? 1 : 0));
  spaced(lane.notes, size.fault, px => paintNote(c, px, roomy ? 1 : 0, size.fault));
  spaced(lane.faults, size.fault, px => paintFault(c, px, roomy ? 1 : 0, size.fault));
}

const AXIS = { rows: 4, row: 14, scale: 20, overview: 34 };

function shortened(c, text, width) {
  if (c.measureText(text).width <= width) return text;
  const letters = [...text.slice(0, 200)];
  while (letters.length && c.measureText(letters.join("") + "…").width > width) letters.pop();
  return letters.join("") + "…";
}

// paintMarks labels the marks in rows, the node's own first. One that finds no
// room keeps its tick.
function paintMarks(c, bottom) {
  const rows = Array.from({ length: AXIS.rows }, () => []), labels = [];
  for (const steps of [false, true]) {
    spaced(data.marks.filter(mark => (mark.kind === "step") === steps), 3, (px, mark) => {
      const text = shortened(c, data.texts[mark.text], 380), width = c.measureText(text).width + 6;
      const left = px + width > view.pixels ? px - width : px;
      const row = rows.findIndex(taken => taken.every(([a, b]) => b + 4 < left || left + width + 4 < a));
      const top = row < 0 ? bottom - 4 : row * AXIS.row + 1;
      c.fillStyle = steps ? "#b4bcc8" : MARKS[mark.kind];
      c.fillRect(steps ? px : px - 1, top, steps ? 1 : 2, bottom - top);
      if (row < 0) return;
      rows[row].push([left, left + width]);
      labels.push({ text, left, top, width, colour: MARKS[mark.kind] });
    });
  }
  for (const { text, left, top, width, colour } of labels) {
    c.fillStyle = "#fff";
    c.fillRect(left + 2, top, width - 3, AXIS.row - 1);
    c.fillStyle = colour;
    c.fillText(text, left + 4, top + AXIS.row / 2);
  }
}

const TICKS = [1e-4, 1e-3, 0.01, 0.05, 0.1, 0.5, 1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 21600, 86400, 864000];

// paintScale labels the instants, and round times within the waits.
function paintScale(c, top) {
  const ticks = [];
  data.instants.forEach((a, i) => {
    if (a.to >= view.from && a.x <= view.to) ticks.push({ x: Math.max(a.x, view.from), t: a.t });
    const b = data.instants[i + 1];
    if (!b || b.x < view.from || a.to > view.to) return;
    const step = TICKS.find(step => step / (b.t - a.t) * (pixel(b.x) - pixel(a.to)) >= 70);
    const until = timeOfPlace(Math.min(b.x, view.to));
    for (let n = Math.floor(timeOfPlace(Math.max(a.to, view.from)) / step) + 1; n * step < until; n++) {
      const x = placeOfTime(n * step);
      if (pixel(b.x) - pixel(x) > 60) ticks.push({ x, t: n * step });
    }
  });
  let free = 0;
  for (const tick of ticks) {
    const px = Math.round(pixel(tick.x)), text = data.began ? stamp(tick.t).slice(11, 23) : timeText(tick.t), width = c.measureText(text).width;
    const left = Math.min(px + 3, view.pixels - width);
    if (left < free) continue;
    c.fillStyle = INK;
    c.fillRect(px, top + AXIS.scale - 4, 1, 4);
    c.fillText(text, left, top + AXIS.scale / 2 - 1);
    free = left + width + 14;
  }
}

// census counts the pods at one place of the axis.
function census(x) {
  const count = { enforced: 0, failed: 0, mismatched: 0 };
  for (const lane of data.lanes) {
    const facts = itemAt(lane.facts, x) ?? {};
    if (isMismatch(facts)) count.mismatched++;
    else if (facts.enforced) count.enforced++;
    else if (itemAt(lane.states, x)?.state === "Failed") count.failed++;
  }
  return count;
}

// paintOverview stacks all pods in one row, in which a single one still shows.
function paintOverview(c, top) {
  const unit = (AXIS.overview - 8) / data.lanes.length;
  for (let px = 0; px < view.pixels; px++) {
    const count = census(place(px + 0.5));
    let y = top + AXIS.overview - 2;
    for (const [n, colour] of [[count.enforced, "#8fcca8"], [count.failed, "#f0a040"], [count.mismatched, RED]]) {
      const height = n && Math.max(Math.round(n * unit), 2);
      c.fillStyle = colour;
      c.fillRect(px, y -= height, 1, height);
    }
  }
  for (const lane of data.lanes) for (const facts of lane.mismatches) bar(c, facts, top + 1, 5, RED, 3);
}

function paintAxis(canvas, overview) {
  const marks = AXIS.rows * AXIS.row + 6, height = marks + AXIS.scale + (overview ? AXIS.overview : 0);
  canvas.style.height = height + "px";
  const c = context(canvas, view.pixels, height);
  paintBackground(c, marks, height - marks);
  paintMarks(c, marks);
  paintScale(c, marks);
  if (overview) paintOverview(c, marks + AXIS.scale);
}
