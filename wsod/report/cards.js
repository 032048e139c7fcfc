"use strict";
// Images with labelled boxes, for the report and the review page. Names reach a page only as textContent.
const LABEL_SHARE = 0.12; // of an image, that labels may cover
const byId = (id) => document.getElementById(id);
const counted = (count, one, many = `${one}s`) => `${count.toLocaleString("en")} ${count === 1 ? one : many}`;
const clamp = (value, low, high) => Math.max(low, Math.min(value, high));
const areaOf = ([x0, y0, x1, y1]) => (x1 - x0) * (y1 - y0);
const sharedArea = (a, b) =>
  Math.max(0, Math.min(a[2], b[2]) - Math.max(a[0], b[0])) * Math.max(0, Math.min(a[3], b[3]) - Math.max(a[1], b[1]));

function element(tag, className = "", text = "") {
  return Object.assign(document.createElement(tag), { className, textContent: text });
}

// A frame has the image's shape and fills its stage. `size` is the frame that boxes are measured in.
function frameOf(size, source, name) {
  const frame = Object.assign(element("div", "frame"), { size, marks: [] });
  frame.style.setProperty("--ratio", size[0] / size[1]);
  if (source) frame.append(Object.assign(new Image(), { src: source, alt: name, draggable: false }));
  frame.append(element("div", "layer"));
  return frame;
}

// Marks are {box, colour, kind, label}, the most important first. Each gets the `node` of its box.
function drawBoxes(frame, marks) {
  const [width, height] = frame.size;
  frame.marks = marks.map((mark) => {
    const [x0, y0, x1, y1] = mark.box;
    const [node, labelNode] = [element("div", `box ${mark.kind}`), element("span", `label ${mark.kind}`, mark.label)];
    const shares = { left: x0 / width, top: y0 / height, width: (x1 - x0) / width, height: (y1 - y0) / height };
    for (const [side, share] of Object.entries(shares)) node.style[side] = `${100 * share}%`;
    for (const part of [node, labelNode]) part.style.setProperty("--colour", mark.colour);
    labelNode.hidden = !mark.label;
    return { ...mark, node, labelNode };
  });
  // Small boxes lie on top, so that the pointer can reach each one.
  const largestFirst = frame.marks.toSorted((a, b) => areaOf(b.box) - areaOf(a.box));
  frame.lastChild.replaceChildren(...largestFirst.flatMap((mark) => [mark.node, mark.labelNode]));
}

// Where a label may go, best first: at the corners of its box, outside and inside, and then down its inner sides.
function* labelPlaces([x0, y0, x1, y1], width, height) {
  for (const y of [y0 - height, y1, y0, y1 - height]) yield* [[x0, y], [x1 - width, y]];
  for (let y = y0 + height; y < y1 - height; y += height / 2) yield* [[x0, y], [x1 - width, y]];
  for (const x of [x1, x0 - width]) yield [x, y0];
}

// No label covers another, nor a small box if it can help it. One that finds no room shows when the pointer is on its box.
function placeLabels(frames) {
  const measured = frames.map((frame) => ({
    frame,
    room: [frame.clientWidth, frame.clientHeight],
    labels: frame.marks.filter((mark) => mark.label).map((mark) => [mark, mark.labelNode.getBoundingClientRect()]),
  }));
  for (const { frame, room, labels } of measured) {
    const onScreen = (mark) => mark.box.map((side) => (side * room[0]) / frame.size[0]);
    const [boxes, taken] = [labels.map(([mark]) => onScreen(mark)), []];
    let spareArea = LABEL_SHARE * room[0] * room[1];
    for (const [mark, { width, height }] of labels) {
      const places = [...labelPlaces(onScreen(mark), width, height)]
        .map(([x, y]) => [clamp(x, 0, room[0] - width), clamp(y, 0, room[1] - height)])
        .map(([x, y]) => [x, y, x + width, y + height]);
      const open = spareArea > 0 ? places.filter((place) => taken.every((other) => sharedArea(place, other) < 1)) : [];
      const free = open.find((place) => boxes.every((box) => sharedArea(place, box) < areaOf(box) / 5)) ?? open[0];
      const [left, top] = free ?? places[0];
      if (free) {
        taken.push(free);
        spareArea -= areaOf(free);
      }
      Object.assign(mark.labelNode.style, { left: `${left}px`, top: `${top}px` });
      mark.labelNode.classList.toggle("crowded", !free);
    }
  }
}

const cardWatcher = new ResizeObserver((entries) => {
  const frames = entries.map((entry) => entry.target);
  for (const frame of frames) if (!frame.isConnected) cardWatcher.unobserve(frame);
  placeLabels(frames.filter((frame) => frame.isConnected));
});

// `lines` are [class name, text] for the caption; those without text are left out. `open` runs on a click or Enter.
function cardOf({ size, source, name }, marks, lines, open) {
  const [card, stage, caption] = [element("figure", "card"), element("div", "stage"), element("figcaption")];
  const frame = frameOf(size, source, name);
  drawBoxes(frame, marks);
  cardWatcher.observe(frame);
  for (const [kind, text] of [["name", name], ...lines]) if (text) caption.append(element("div", kind, text));
  stage.append(frame);
  card.append(stage, caption);
  if (open) {
    Object.assign(card, { tabIndex: 0, onclick: open });
    card.onkeydown = (event) => {
      if (event.key !== "Enter") return;
      event.preventDefault();
      event.stopPropagation();
      open();
    };
  }
  return card;
}
