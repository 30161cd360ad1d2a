// Builds the page around the canvases. Names and errors reach the document only
// through textContent.

const byId = id => document.getElementById(id);
const size = data.lanes.length > 12 ? COMPACT : ROOMY;
const counted = (n, one, many = one + "s") => `${n} ${n === 1 ? one : many}`;
const inTrouble = lane => lane.blamed || lane.mismatches.length > 0 || lane.failures > 0 || lane.faults.length > 0;
// NEAR is how many pixels beside a mark still count as on it.
const NEAR = 5;

function element(parent, tag, className = "", text = "") {
  const e = parent.appendChild(document.createElement(tag));
  if (className) e.className = className;
  e.textContent = text;
  return e;
}

function buildLegend() {
  const fill = (colour, ...box) => c => { c.fillStyle = colour; c.fillRect(...box); };
  const used = new Set(data.lanes.flatMap(lane => lane.states.map(state => state.state)));
  const entries = [
    ...Object.entries(STATES).filter(([name]) => used.has(name)).map(([name, colour]) => [name, fill(colour, 0, 0, 12, 12)]),
    ["enforced", fill(GREEN, 0, 4, 12, 5)], ["annotated", fill(BLUE, 0, 4, 12, 5)],
    ["annotated, not enforced", fill(RED, 0, 1, 12, 10)],
    ["fault", c => paintFault(c, 6, 2, 8)], ["retry", fill(RETRY, 6, 3, 1, 7)],
    ...data.lanes.some(lane => lane.notes.length) ? [["why, or the gate's answer", c => paintNote(c, 6, 2, 8)]] : [],
    ...["crash", "reboot"].filter(kind => data.marks.some(mark => mark.kind === kind)).map(kind => [kind, fill(MARKS[kind], 5, 0, 2, 12)]),
  ];
  for (const [name, paint] of entries) {
    const item = element(byId("legend"), "li"), canvas = element(item, "canvas");
    canvas.style.width = canvas.style.height = "12px";
    paint(context(canvas, 12, 12));
    item.append(name);
  }
}

function buildLane(lane) {
  lane.row = element(byId("lanes"), "div", "row lane");
  lane.row.classList.toggle("mismatch", lane.mismatches.length > 0);
  lane.row.classList.toggle("blamed", lane.blamed === true);
  const button = element(lane.row, "button");
  button.title = `${lane.name}\nUID ${lane.uid}`;
  button.ariaExpanded = "false";
  button.onclick = () => toggleHistory(lane, button);
  element(button, "span", "name", lane.name);
  const counts = [];
  if (lane.failures) counts.push(counted(lane.failures, "failure"));
  if (lane.mismatches.length) counts.push(counted(lane.mismatches.length, "mismatch", "mismatches"));
  element(button, "span", "count", size === ROOMY ? counts.join(", ") : counts.at(-1) ?? "");
  lane.canvas = element(lane.row, "canvas");
  lane.canvas.width = lane.canvas.height = 0;
  lane.canvas.style.height = size.height + "px";
  lane.canvas.role = "img";
  lane.canvas.ariaLabel = `${lane.name} ends ${lane.states.at(-1)?.state ?? "Unmanaged"}`;
  lane.canvas.onmousemove = event => showTip(event, laneTip(lane, event));
}

const factsText = facts => isMismatch(facts) ? "annotated, NOT enforced" : facts.unseen ? "annotated, not inspected yet" :
  `${facts.enforced ? "" : "not "}enforced, ${facts.annotated ? "" : "not "}annotated`;
const lasting = item => item.until === item.t ? `for an instant at ${when(item.t)}` :
  `for ${timeText(item.until - item.t)} from ${when(item.t)}`;
const retriesText = state => state.retries ? `; ${counted(state.retries.length, "retry", "retries")} failed alike` : "";

function toggleHistory(lane, button) {
  const open = lane.row.querySelector(".history");
  button.ariaExpanded = String(!open);
  if (open) {
    open.remove();
  } else {
    const lines = [
      ...[...lane.faults, ...lane.notes].map(mark => [mark, data.texts[mark.text]]),
      ...lane.facts.map(facts => [facts, "now " + factsText(facts)]),
      ...lane.states.map(state => [state, `${state.state} (${data.texts[state.text]})${retriesText(state)}`]),
    ].sort(([a], [b]) => a.x - b.x).map(([item, text]) => `${when(item.t).padStart(14)}  ${text}`);
    element(lane.row, "pre", "history", [`${lane.name}, UID ${lane.uid}`, ...lines].join("\n"));
  }
  paintLanes();
}

const pointerPixel = event => event.clientX - byId("axis").getBoundingClientRect().left;

// near returns the items that begin at a pixel, the nearest first.
function near(items, px) {
  const distance = item => Math.abs(pixel(item.x) - px);
  return items.filter(item => distance(item) <= NEAR).sort((a, b) => distance(a) - distance(b));
}

function laneTip(lane, event) {
  const px = pointerPixel(event), x = place(px), lines = [`${lane.name} at ${when(timeOfPlace(x))}`];
  const state = itemAt(lane.states, x), facts = itemAt(lane.facts, x);
  const thin = item => pixel(item.to) - pixel(item.x) < NEAR;
  const passed = near(lane.states, px).filter(thin).slice(0, 6).sort((a, b) => a.x - b.x);
  if (passed.length > 1) lines.push("Here: " + passed.map(state => state.state).join(" → "));
  if (state) lines.push(`${state.state} ${lasting(state)}`, data.texts[state.text] + retriesText(state));
  for (const shown of new Set([facts, near(lane.mismatches, px).find(thin)])) {
    if (shown) lines.push(`${factsText(shown)} ${lasting(shown)}`);
  }
  const [fault] = near(lane.faults, px), [retry] = near(lane.retries, px);
  if (fault) lines.push(`Fault at ${when(fault.t)}: ${data.texts[fault.text]}`);
  for (const note of near(lane.notes, px).slice(0, 3)) lines.push(`At ${when(note.t)}: ${data.texts[note.text]}`);
  if (retry) lines.push(`Retry ${retry.number} of ${retry.state.retries.length} at ${when(retry.t)}`);
  return lines.concat(markLines(px));
}

function markLines(px) {
  const marks = near(data.marks, px);
  const lines = marks.slice(0, 6).sort((a, b) => a.x - b.x).map(mark => `${when(mark.t)}: ${data.texts[mark.text]}`);
  return marks.length > 6 ? [...lines, `and ${marks.length - 6} more`] : lines;
}

function axisTip(event) {
  const px = pointerPixel(event), count = census(place(px));
  return [
    "At " + when(timeOfPlace(place(px))),
    `${count.enforced} enforced; ${count.failed} failed; ${count.mismatched} annotated, not enforced`,
    ...markLines(px),
  ];
}

function showTip(event, lines) {
  const tip = byId("tip");
  tip.textContent = lines.map(line => line.length > 600 ? line.slice(0, 600) + "…" : line).join("\n");
  tip.hidden = false;
  const below = event.clientY + 16 + tip.offsetHeight <= innerHeight;
  tip.style.left = Math.max(Math.min(event.clientX + 12, innerWidth - tip.offsetWidth - 20), 0) + "px";
  tip.style.top = Math.max(below ? event.clientY + 16 : event.clientY - 12 - tip.offsetHeight, 0) + "px";
}

// paintLanes paints the lanes in sight, and frees the canvases of the others.
function paintLanes() {
  const inSight = data.lanes.map(lane => {
    const box = lane.canvas.getBoundingClientRect();
    return box.height > 0 && box.bottom > -300 && box.top < innerHeight + 300;
  });
  data.lanes.forEach((lane, i) => {
    if (inSight[i] && !lane.painted) paintLane(lane.canvas, lane, size);
    if (!inSight[i] && lane.painted) lane.canvas.width = 0;
    lane.painted = inSight[i];
  });
}

function zoom(from, to) {
  Object.assign(view, { from, to, pixels: byId("axis").clientWidth });
  byId("reset").hidden = from === 0 && to === data.width;
  paintAxis(byId("axis"), size === COMPACT);
  for (const lane of data.lanes) lane.painted = false;
  paintLanes();
}

function drag(down) {
  if (down.button !== 0 || down.target.tagName !== "CANVAS") return;
  down.preventDefault();
  const box = byId("selection"), clamp = event => Math.min(Math.max(pointerPixel(event), 0), view.pixels);
  const ends = event => [clamp(down), clamp(event)].sort((a, b) => a - b);
  onmousemove = event => {
    const [left, right] = ends(event);
    box.hidden = false;
    box.style.left = byId("axis").getBoundingClientRect().left + left + "px";
    box.style.width = right - left + "px";
  };
  onmouseup = event => {
    const [left, right] = ends(event);
    box.hidden = true;
    onmousemove = onmouseup = null;
    if (right - left > NEAR && place(right) - place(left) > 0.01) zoom(place(left), place(right));
  };
}

function filter() {
  const word = byId("filter").value.trim().toLowerCase();
  for (const lane of data.lanes) {
    lane.row.hidden = !`${lane.name} ${lane.uid}`.toLowerCase().includes(word) || byId("trouble").checked && !inTrouble(lane);
  }
  byId("empty").hidden = data.lanes.some(lane => !lane.row.hidden);
  paintLanes();
}

// In a crowd, the pods that need a look come first.
const urgency = lane => lane.blamed ? 3 : lane.mismatches.length ? 2 : inTrouble(lane) ? 1 : 0;
if (size === COMPACT) data.lanes.sort((a, b) => urgency(b) - urgency(a));

byId("summary").textContent = `${counted(data.lanes.length, "pod")}, ${data.lanes.filter(inTrouble).length} with trouble · ${timeText(endTime)}` +
  (data.began ? ` from ${when(0)} (times are UTC)` : "");
byId("lanes").classList.toggle("compact", size === COMPACT);
byId("overview").textContent = `All ${data.lanes.length} pods`;
byId("overview").hidden = size !== COMPACT;
const longestName = data.lanes.reduce((longest, lane) => Math.max(longest, lane.name.length), 0);
document.body.style.setProperty("--names", (size === COMPACT ? 6.5 * longestName + 90 : 8 * longestName + 10) + "px");
buildLegend();
data.lanes.forEach(buildLane);
byId("axis").onmousemove = event => showTip(event, axisTip(event));
byId("filter").oninput = byId("trouble").onchange = filter;
const main = document.querySelector("main");
main.onmousedown = drag;
main.onmouseout = () => { byId("tip").hidden = true; };
byId("reset").onclick = () => zoom(0, data.width);
onscroll = paintLanes;
onresize = () => zoom(view.from, view.to);
zoom(0, data.width);
filter();
