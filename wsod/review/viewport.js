"use strict";
// Zoom and pan. A point is [x, y] in the image's pixels, unless it is said to be on the screen.
const MARGIN = 12;
const MAX_SCREEN_PIXELS = 24; // for one pixel of the image

class Viewport {
  // `tool` gets the pointer when it does not move the image: press, drag, release, cancel and hover.
  tool = null;
  frame = null;
  pointers = new Map();

  constructor(stage) {
    this.stage = stage;
    new ResizeObserver(() => this.frame && stage.clientWidth && this.layOut()).observe(stage);
    stage.oncontextmenu = (event) => event.preventDefault();
    stage.onpointerdown = (event) => this.press(event);
    stage.onpointermove = (event) => this.move(event);
    stage.onpointerup = stage.onpointercancel = (event) => this.release(event);
    stage.onpointerleave = () => this.tool?.hover(null);
    stage.addEventListener("wheel", (event) => {
      event.preventDefault();
      const pixels = event.deltaY * (event.deltaMode ? 30 : 1) * (event.ctrlKey ? 4 : 1);
      this.zoomBy(Math.exp(-clamp(pixels, -150, 150) / 400), this.pointAt([event.clientX, event.clientY]));
    }, { passive: false });
  }

  get room() { return [this.stage.clientWidth, this.stage.clientHeight].map((side) => side - 2 * MARGIN); }
  get fitScale() { return Math.min(...this.room.map((side, axis) => side / this.frame.size[axis])); }
  // Screen pixels for one pixel of the image.
  get scale() { return this.zoom * this.fitScale; }

  show(frame, tool) {
    Object.assign(this, { frame, tool });
    this.stage.style.cursor = "";
    this.stage.replaceChildren(frame);
    this.fit();
  }

  fit() {
    Object.assign(this, { zoom: 1, centre: [0, 0] });
    this.layOut();
  }

  // Zoom until the box takes `share` of the stage, but to no more than `maxScale`.
  closeIn(box, share, maxScale = Infinity) {
    const scales = this.room.map((side, axis) => (share * side) / Math.max(box[axis + 2] - box[axis], 1));
    this.zoom = this.allowed(Math.min(...scales, maxScale) / this.fitScale);
    this.centre = centreOf(box);
    this.layOut();
  }

  allowed(zoom) { return clamp(zoom, 1, Math.max(MAX_SCREEN_PIXELS / this.fitScale, 2)); }

  // `anchor` stays where it is on the screen.
  zoomBy(factor, anchor = this.centre) {
    const zoom = this.allowed(this.zoom * factor);
    this.centre = anchor.map((at, axis) => at + ((this.centre[axis] - at) * this.zoom) / zoom);
    this.zoom = zoom;
    this.layOut();
  }

  panBy(onScreen) {
    this.centre = this.centre.map((at, axis) => at - onScreen[axis] / this.scale);
    this.layOut();
  }

  // Bring a box into view, if its centre is not.
  reveal(box) {
    const centre = centreOf(box);
    if (centre.every((at, axis) => Math.abs(at - this.centre[axis]) * this.scale < this.room[axis] / 2)) return;
    this.centre = centre;
    this.layOut();
  }

  layOut() {
    const { room, scale, frame } = this;
    this.centre = frame.size.map((side, axis) => {
      const half = Math.min(room[axis] / scale, side) / 2;
      return clamp(this.centre[axis], half, side - half);
    });
    const [left, top] = this.centre.map((at, axis) => `${MARGIN + room[axis] / 2 - at * scale}px`);
    Object.assign(frame.style, { left, top, width: `${frame.size[0] * scale}px` });
    placeLabels([frame]);
  }

  pointAt([x, y]) {
    const { left, top } = this.frame.getBoundingClientRect();
    return [(x - left) / this.scale, (y - top) / this.scale];
  }

  press(event) {
    this.stage.setPointerCapture(event.pointerId);
    this.pointers.set(event.pointerId, [event.clientX, event.clientY]);
    this.panning = !this.tool || event.button !== 0 || this.pointers.size > 1;
    if (this.panning) this.tool?.cancel();
    else this.tool.press(this.pointAt([event.clientX, event.clientY]), event);
  }

  move(event) {
    const [from, to] = [this.pointers.get(event.pointerId), [event.clientX, event.clientY]];
    if (!from) return this.tool?.hover(this.pointAt(to), event);
    this.pointers.set(event.pointerId, to);
    if (!this.panning) return this.tool?.drag(this.pointAt(to));
    const other = [...this.pointers.values()].find((at) => at !== to);
    if (other) this.zoomBy(distance(to, other) / Math.max(distance(from, other), 1), this.pointAt(centreOf([...from, ...other])));
    this.panBy(to.map((at, axis) => (at - from[axis]) / this.pointers.size));
  }

  release(event) {
    if (!this.pointers.delete(event.pointerId) || this.panning) return;
    if (event.type === "pointerup") this.tool?.release();
    else this.tool?.cancel();
  }
}

const centreOf = ([x0, y0, x1, y1]) => [(x0 + x1) / 2, (y0 + y1) / 2];
const distance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);
