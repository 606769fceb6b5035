"use strict";

const [ABSENT, RED] = ["0", "3"];
const DEGREE = Math.PI / 180;
const DEGREES_PER_PIXEL = 0.6;
const KEY_TURNS = { ArrowLeft: [-10, 0], ArrowRight: [10, 0], ArrowUp: [0, -10], ArrowDown: [0, 10] };

const data = JSON.parse(document.getElementById("data").textContent);
const rule = document.getElementById("rule");

/** Each point as [index, right, up, toward the viewer], far ones first; z is up. */
function project(points, azimuth, elevation) {
  const [sinTurn, cosTurn] = [Math.sin(azimuth * DEGREE), Math.cos(azimuth * DEGREE)];
  const [sinTilt, cosTilt] = [Math.sin(elevation * DEGREE), Math.cos(elevation * DEGREE)];
  const seen = [];
  for (let index = 0; 3 * index < points.length; index++) {
    const [x, y, z] = points.slice(3 * index, 3 * index + 3).map((value) => value / 1000);
    const forward = x * sinTurn - y * cosTurn;
    const right = x * cosTurn + y * sinTurn;
    seen.push([index, right, z * cosTilt - forward * sinTilt, z * sinTilt + forward * cosTilt]);
  }
  return seen.sort((first, second) => first[3] - second[3]);
}

function paint(canvas, seen, levels) {
  const size = Math.round(canvas.clientWidth * devicePixelRatio);
  canvas.width = canvas.height = size;
  const pen = canvas.getContext("2d");
  const style = getComputedStyle(canvas);
  const colours = data.areas.map((_, level) => style.getPropertyValue(`--level-${level}`));
  const circle = ([, right, up, toward], level) => {
    const radius = (size / 380) * Math.sqrt(data.areas[level] * (1 + 0.35 * toward));
    pen.fillStyle = pen.strokeStyle = colours[level];
    pen.beginPath();
    pen.arc(size * (0.5 + 0.48 * right), size * (0.5 - 0.48 * up), radius, 0, 2 * Math.PI);
  };
  for (const point of seen) {
    circle(point, levels[point[0]]);
    pen.fill();
  }
  const red = seen.filter(([index]) => levels[index] === RED);
  pen.lineWidth = size / 250;
  for (const point of red.length <= data.mostRinged ? red : []) {
    circle(point, RED);
    pen.stroke();
  }
  const present = levels.replaceAll(ABSENT, "").length;
  canvas.parentNode.querySelector(".count").textContent = `${red.length} of ${present} red`;
}

/** One sample's layers, which turn together and are painted only while in view. */
class Sample {
  constructor(section, { points, levels }) {
    Object.assign(this, { points, levels, canvases: [...section.querySelectorAll("canvas")] });
    this.canvases.forEach((canvas) => this.listen(canvas));
    this.reset();
    const watch = (entries) => {
      this.inView = entries.at(-1).isIntersecting;
      this.repaint();
    };
    new IntersectionObserver(watch, { rootMargin: "300px" }).observe(section);
  }

  listen(canvas) {
    let last;
    canvas.addEventListener("pointerdown", (event) => {
      canvas.setPointerCapture(event.pointerId);
      last = event;
    });
    canvas.addEventListener("pointermove", (event) => {
      if (!canvas.hasPointerCapture(event.pointerId) || event.pointerId !== last.pointerId) return;
      const moves = [event.clientX - last.clientX, event.clientY - last.clientY];
      this.turn(...moves.map((pixels) => pixels * DEGREES_PER_PIXEL));
      last = event;
    });
    canvas.addEventListener("dblclick", () => this.reset());
    canvas.addEventListener("keydown", (event) => {
      if (event.altKey || event.ctrlKey || event.metaKey) return;
      if (event.key === "Home") this.reset();
      else if (event.key in KEY_TURNS) this.turn(...KEY_TURNS[event.key]);
      else return;
      event.preventDefault();
    });
  }

  turn(rightward, downward) {
    this.azimuth -= rightward;
    this.elevation = Math.max(-90, Math.min(90, this.elevation + downward));
    this.repaint();
  }

  reset() {
    this.azimuth = data.azimuth;
    this.elevation = data.elevation;
    this.repaint();
  }

  repaint() {
    cancelAnimationFrame(this.frame);
    if (!this.inView) return;
    this.frame = requestAnimationFrame(() => {
      const seen = project(this.points, this.azimuth, this.elevation);
      this.canvases.forEach((canvas, layer) => paint(canvas, seen, this.levels[rule.value][layer]));
    });
  }
}

const sections = document.querySelectorAll("section");
const samples = data.samples.map((sample, index) => new Sample(sections[index], sample));
const repaintAll = () => samples.forEach((sample) => sample.repaint());
rule.addEventListener("change", repaintAll);
addEventListener("resize", repaintAll);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", repaintAll);
