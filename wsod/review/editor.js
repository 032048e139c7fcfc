"use strict";
// The boxes of one image while a person changes them. A box is {class, box: [x0, y0, x1, y1]}, and is never mutated.
const SAME_OUTLINE = 0.85; // IoU
const MAX_OUTLINES = 12;
const MIN_SIDE = 4; // on the screen

const holds = ([x0, y0, x1, y1], [x, y]) => x0 <= x && x <= x1 && y0 <= y && y <= y1;
const iou = (a, b) => sharedArea(a, b) / (areaOf(a) + areaOf(b) - sharedArea(a, b));
const lowestFirst = (items, cost) => items.map((item) => [cost(item), item]).sort((a, b) => a[0] - b[0]).map(([, item]) => item);

function distinctOutlines(boxes) {
  const kept = [];
  for (const box of boxes) {
    if (kept.length < MAX_OUTLINES && kept.every((other) => iou(box, other) < SAME_OUTLINE)) kept.push(box);
  }
  return kept;
}

class Editor {
  selected = -1;
  history = [];
  gesture = null;
  suggested = null;
  // The outlines that the selected box goes through: {boxes, place, point}.
  cycle = null;

  // `column` is the class of new boxes. `onChange` runs after every change to the boxes or the selection.
  constructor(viewport, image, boxes, classes, column, onChange) {
    Object.assign(this, { viewport, image, boxes, classes, column, onChange });
  }

  get box() { return this.boxes[this.selected]?.box; }

  draw() {
    const marks = this.boxes.map(({ class: column, box }, index) => {
      const { name, colour } = this.classes[column];
      return { box, colour, index, label: name, kind: index === this.selected ? "selected" : "" };
    });
    if (this.suggested) marks.push({ box: this.suggested, colour: this.classes[this.column].colour, kind: "suggested" });
    const { frame } = this.viewport;
    drawBoxes(frame, lowestFirst(marks, (mark) => -(mark.kind === "selected")));
    for (const [x, y] of this.box ? [[0, 1], [2, 1], [0, 3], [2, 3]] : []) {
      const handle = frame.lastChild.appendChild(element("div", "handle"));
      handle.style.left = `${(100 * this.box[x]) / frame.size[0]}%`;
      handle.style.top = `${(100 * this.box[y]) / frame.size[1]}%`;
    }
    placeLabels([frame]);
    this.onChange();
  }

  // Changes with the same `streak`, such as those of a held arrow key, are undone together.
  change(boxes, selected = this.selected, streak = null) {
    if (!streak || streak !== this.streak) this.history.push(this.boxes);
    Object.assign(this, { boxes, selected, streak, suggested: null, cycle: null });
    this.draw();
  }

  select(index) {
    Object.assign(this, { selected: index, streak: null, suggested: null, cycle: null });
    this.column = this.boxes[index]?.class ?? this.column;
    this.draw();
  }

  selectNext(step) {
    const count = this.boxes.length;
    if (!count) return;
    this.select(this.box ? (this.selected + step + count) % count : step > 0 ? 0 : count - 1);
    this.viewport.reveal(this.box);
  }

  withBox(box) { return this.boxes.with(this.selected, { ...this.boxes[this.selected], box }); }
  add(box) { this.change([...this.boxes, { class: this.column, box }], this.boxes.length); }
  remove() { if (this.box) this.change(this.boxes.toSpliced(this.selected, 1), -1); }
  clear() { if (this.boxes.length) this.change([], -1); }

  undo() {
    this.boxes = this.history.pop();
    this.select(-1);
  }

  setClass(column) {
    this.column = column;
    if (!this.box || this.boxes[this.selected].class === column) return this.draw();
    this.change(this.boxes.with(this.selected, { class: column, box: this.box }));
  }

  addInMiddle() {
    const { centre, room, scale } = this.viewport;
    const half = Math.min(...room, ...this.image.size.map((side) => side * scale)) / scale / 6;
    this.add(this.spanned(centre.map((at) => at - half), centre.map((at) => at + half)));
  }

  // An arrow key moves the box, or its lower right corner, by a few pixels of the screen.
  nudge(direction, resize) {
    const shift = direction.map((sign) => (4 * sign) / this.viewport.scale);
    const box = resize ? this.resized(this.box, [2, 3], shift) : this.moved(this.box, shift);
    if (this.isLargeEnough(box)) this.change(this.withBox(box), this.selected, "keys");
  }

  spanned(a, b) {
    const corner = (pick) => this.image.size.map((side, axis) => clamp(pick(a[axis], b[axis]), 0, side));
    return [...corner(Math.min), ...corner(Math.max)];
  }

  moved(box, shift) {
    const allowed = shift.map((by, axis) => clamp(by, -box[axis], this.image.size[axis] - box[axis + 2]));
    return box.map((side, index) => side + allowed[index % 2]);
  }

  // `sides` are the indices of the box's numbers that move.
  resized(box, sides, shift) {
    const moved = box.map((side, index) => side + (sides.includes(index) ? shift[index % 2] : 0));
    return this.spanned(moved.slice(0, 2), moved.slice(2));
  }

  isLargeEnough([x0, y0, x1, y1]) { return Math.min(x1 - x0, y1 - y0) >= Math.min(MIN_SIDE / this.viewport.scale, 1); }

  // The candidates around a point: first those that it is in the middle of, and that are of the class's usual size.
  outlinesAt(point) {
    const usualArea = (this.classes[this.column].side * Math.max(...this.image.size)) ** 2;
    const cost = (box) => {
      const offsets = centreOf(box).map((at, axis) => (at - point[axis]) / (box[axis + 2] - box[axis]));
      return 4 * Math.hypot(...offsets) + Math.abs(Math.log(areaOf(box) / usualArea)) / 2;
    };
    return distinctOutlines(lowestFirst(this.image.candidates.filter((box) => holds(box, point)), cost));
  }

  // The selected box goes through the candidates that overlap it, and in the end is itself again.
  nextOutline() {
    if (!this.box) return;
    const near = () => lowestFirst(this.image.candidates.filter((box) => sharedArea(box, this.box)), (box) => -iou(box, this.box));
    const cycle = this.cycle ?? { boxes: distinctOutlines([this.box, ...near()]), place: 0 };
    if (cycle.boxes.length < 2) return;
    cycle.place = (cycle.place + 1) % cycle.boxes.length;
    this.change(this.withBox(cycle.boxes[cycle.place]), this.selected, "outline");
    this.cycle = cycle;
  }

  // What the pointer is on: {index, sides} for an edge or a corner, {index} for a label or the inside, or {index: -1}.
  target(point, event) {
    if (event.shiftKey) return { index: -1 };
    const reach = (event.pointerType === "touch" ? 18 : 7) / this.viewport.scale;
    const sidesOf = (box) => {
      if (!holds(box.map((side, index) => side + (index < 2 ? -reach : reach)), point)) return [];
      // A small box keeps a middle to be moved by.
      const inner = (axis) => Math.min(reach, (box[axis + 2] - box[axis]) / 4);
      return [0, 1, 2, 3].filter((side) => (side < 2 ? 1 : -1) * (point[side % 2] - box[side]) < inner(side % 2));
    };
    const order = lowestFirst([...this.boxes.keys()], (index) => areaOf(this.boxes[index].box));
    const edged = [this.selected, ...order].find((index) => index >= 0 && sidesOf(this.boxes[index].box).length);
    if (edged !== undefined) return { index: edged, sides: sidesOf(this.boxes[edged].box) };
    const labelled = this.viewport.frame.marks.find((mark) => mark.labelNode === event.target);
    if (labelled) return { index: labelled.index, movable: true };
    return { index: order.find((index) => holds(this.boxes[index].box, point)) ?? -1, movable: this.box && holds(this.box, point), inside: true };
  }

  hover(point, event) {
    const { index, sides, movable } = point ? this.target(point, event) : {};
    const edge = [[1, "n"], [3, "s"], [0, "w"], [2, "e"]].map(([side, letter]) => (sides?.includes(side) ? letter : "")).join("");
    this.viewport.stage.style.cursor = edge ? `${edge}-resize` : movable ? "move" : "crosshair";
    const suggested = (index === -1 && this.outlinesAt(point)[0]) || null;
    if (suggested === this.suggested) return;
    this.suggested = suggested;
    this.draw();
  }

  press(point, event) {
    const slack = (event.pointerType === "touch" ? 10 : MIN_SIDE) / this.viewport.scale;
    this.gesture = { ...this.target(point, event), start: point, slack, before: this.boxes, dragging: false };
  }

  drag(point) {
    const { gesture } = this;
    if (!gesture || (!gesture.dragging && distance(point, gesture.start) < gesture.slack)) return;
    const { index, sides, movable, inside, start, before } = gesture;
    if (!gesture.dragging && (sides || movable) && !inside) this.select(index);
    gesture.dragging = true;
    const shift = point.map((at, axis) => at - start[axis]);
    if (sides || movable) {
      const { box } = before[this.selected];
      this.boxes = this.withBox(sides ? this.resized(box, sides, shift) : this.moved(box, shift));
    } else {
      this.boxes = [...before, { class: this.column, box: this.spanned(start, point) }];
      this.selected = before.length;
    }
    this.suggested = null;
    this.draw();
  }

  release() {
    const { gesture, boxes } = this;
    if (gesture?.dragging && !this.isLargeEnough(this.box)) return this.cancel();
    this.gesture = null;
    if (!gesture?.dragging) return gesture && this.click(gesture);
    this.boxes = gesture.before;
    this.change(boxes);
  }

  cancel() {
    const { gesture } = this;
    this.gesture = null;
    if (!gesture?.dragging) return;
    this.boxes = gesture.before;
    this.select(-1);
  }

  click({ index, start, slack }) {
    if (this.cycle?.point && distance(start, this.cycle.point) < 2 * slack) return this.nextOutline();
    const boxes = index < 0 ? this.outlinesAt(start) : [];
    if (!boxes.length) return this.select(index);
    this.add(boxes[0]);
    Object.assign(this, { cycle: { boxes, place: 0, point: start }, streak: "outline" });
  }
}
