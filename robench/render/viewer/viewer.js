"use strict";

// A block, so that a page may hold several viewers. page.py writes the data.
{
  const DEGREES_PER_PIXEL = 0.6;
  const KEY_ROTATIONS = { ArrowLeft: [-10, 0], ArrowRight: [10, 0], ArrowUp: [0, -10], ArrowDown: [0, 10] };

  const root = document.currentScript.parentElement;
  const scene = JSON.parse(root.querySelector("script[type='application/json']").textContent);

  /** Strings among the children become text nodes, so they are never read as markup. */
  function element(tag, properties, ...children) {
    const node = Object.assign(document.createElement(tag), properties);
    node.append(...children);
    return node;
  }

  const bytesOf = (index) => Uint8Array.from(atob(scene.arrays[index]), (char) => char.charCodeAt(0));

  /** A panel's points as [x, y, z, marker], scaled so that its row fits the unit sphere. */
  function decode(panel, row) {
    const steps = new DataView(bytesOf(panel.points).buffer);
    const coordinate = (point, axis) => {
      const value = panel.centre[axis] + panel.step * steps.getInt16(6 * point + 2 * axis, true);
      return (value - row.centre[axis]) / row.radius;
    };
    return Array.from(bytesOf(panel.markers), (marker, point) => [
      ...[0, 1, 2].map((axis) => coordinate(point, axis)),
      marker,
    ]);
  }

  /** Points as [right, up, toward the camera, marker], the farthest first. */
  function project(points, camera) {
    const [azimuth, elevation] = [camera.azimuth, camera.elevation].map((angle) => (angle * Math.PI) / 180);
    const [sinA, cosA, sinE, cosE] = [azimuth, elevation].flatMap((angle) => [Math.sin(angle), Math.cos(angle)]);
    const projected = points.map(([x, y, z, marker]) => {
      const forward = x * sinA - y * cosA;
      return [x * cosA + y * sinA, z * cosE - forward * sinE, z * sinE + forward * cosE, marker];
    });
    return projected.sort((first, second) => first[2] - second[2]);
  }

  function paint(canvas, points, colours) {
    const size = Math.round(canvas.clientWidth * devicePixelRatio);
    canvas.width = canvas.height = size;
    const context = canvas.getContext("2d");
    context.lineWidth = size / 250;
    const draw = ([right, up, toward, index], outline) => {
      const marker = scene.markers[index];
      const [x, y] = [size * (0.5 + 0.48 * right), size * (0.5 - 0.48 * up)];
      // Nearer points are larger.
      const radius = (size / 380) * Math.sqrt(marker.area * (1 + 0.35 * Math.max(-1, Math.min(1, toward))));
      context.fillStyle = context.strokeStyle = colours[index];
      context.beginPath();
      if (marker.cross) {
        for (const side of [-radius, radius]) {
          context.moveTo(x - radius, y - side);
          context.lineTo(x + radius, y + side);
        }
      } else context.arc(x, y, radius, 0, 2 * Math.PI);
      if (outline || marker.cross) context.stroke();
      else context.fill();
    };
    points.forEach((point) => draw(point, false));
    scene.markers.forEach((marker, index) => {
      const members = marker.outlined ? points.filter((point) => point[3] === index) : [];
      if (members.length <= scene.maxOutlined) members.forEach((point) => draw(point, true));
    });
  }

  /** A row of panels with one camera. It is painted only while it is in view. */
  class RowView {
    camera = { ...scene.camera };
    section = element("section");

    constructor() {
      const update = (entries) => {
        this.inView = entries.at(-1).isIntersecting;
        this.repaint();
      };
      new IntersectionObserver(update, { rootMargin: "300px" }).observe(this.section);
    }

    show(row) {
      this.row = row;
      this.clouds = null;
      const panels = element("div", { className: "viewer-panels" }, ...row.panels.map((panel) => this.figure(panel)));
      panels.style.setProperty("--panels", row.panels.length);
      this.section.replaceChildren(...(row.title ? [element("h2", {}, row.title)] : []), panels);
      this.repaint();
    }

    figure(panel) {
      const ariaLabel = `${this.row.title} ${panel.title}. The arrow keys rotate the cloud.`.trim();
      const canvas = element("canvas", { tabIndex: 0, role: "img", ariaLabel });
      this.listen(canvas);
      const caption = element("figcaption", {}, panel.title);
      if (panel.note) caption.append(" ", element("span", {}, panel.note));
      if (panel.status) caption.append(" ", element("span", { className: panel.tone }, panel.status));
      return element("figure", {}, canvas, caption);
    }

    listen(canvas) {
      let last;
      canvas.addEventListener("pointerdown", (event) => {
        canvas.setPointerCapture(event.pointerId);
        last = event;
      });
      canvas.addEventListener("pointermove", (event) => {
        if (!canvas.hasPointerCapture(event.pointerId) || event.pointerId !== last.pointerId) return;
        const pixels = [event.clientX - last.clientX, event.clientY - last.clientY];
        this.rotate(...pixels.map((distance) => distance * DEGREES_PER_PIXEL));
        last = event;
      });
      canvas.addEventListener("dblclick", () => this.reset());
      canvas.addEventListener("keydown", (event) => {
        if (event.altKey || event.ctrlKey || event.metaKey) return;
        if (event.key === "Home") this.reset();
        else if (event.key in KEY_ROTATIONS) this.rotate(...KEY_ROTATIONS[event.key]);
        else return;
        event.preventDefault();
      });
    }

    rotate(rightward, downward) {
      this.camera.azimuth -= rightward;
      this.camera.elevation = Math.max(-90, Math.min(90, this.camera.elevation + downward));
      this.repaint();
    }

    reset() {
      this.camera = { ...scene.camera };
      this.repaint();
    }

    repaint() {
      cancelAnimationFrame(this.frame);
      if (this.inView) this.frame = requestAnimationFrame(() => this.paintNow());
    }

    paintNow() {
      this.clouds ??= this.row.panels.map((panel) => decode(panel, this.row));
      const colours = swatches.map((swatch) => getComputedStyle(swatch).color);
      this.section.querySelectorAll("canvas").forEach((canvas, index) => {
        paint(canvas, project(this.clouds[index], this.camera), colours);
      });
    }
  }

  const swatches = scene.markers.map((marker) => {
    const swatch = element("i", { ariaHidden: "true" }, marker.cross ? "\u00d7" : "\u25cf");
    swatch.style.color = `light-dark(${marker.colour}, ${marker.dark_colour ?? marker.colour})`;
    root.querySelector(".viewer-legend").append(element("li", {}, swatch, marker.label));
    return swatch;
  });

  const menus = scene.menus.map((name) => {
    const menu = element("select", { ariaLabel: name, onchange: showChosenRows });
    root.querySelector(".viewer-legend").before(element("label", {}, name, menu));
    return menu;
  });

  const views = [];

  /** Each menu offers what the menus before it leave, and keeps its choice if it can. */
  function showChosenRows() {
    let rows = scene.rows;
    menus.forEach((menu, position) => {
      const options = [...new Set(rows.map((row) => row.choices[position]))];
      const chosen = options.includes(menu.value) ? menu.value : options[0];
      menu.replaceChildren(...options.map((option) => new Option(option, option)));
      menu.value = chosen;
      rows = rows.filter((row) => row.choices[position] === chosen);
    });
    // Views are reused, so that a new choice is seen from the same angle.
    rows.forEach((row, index) => (views[index] ??= new RowView()).show(row));
    root.querySelector(".viewer-rows").replaceChildren(...views.slice(0, rows.length).map((view) => view.section));
  }

  const repaintAll = () => views.forEach((view) => view.repaint());
  showChosenRows();
  addEventListener("resize", repaintAll);
  addEventListener("beforeprint", () => views.forEach((view) => view.paintNow()));
  // The theme may change in the system, or by an attribute that the page sets on its root.
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", repaintAll);
  new MutationObserver(repaintAll).observe(document.documentElement, { attributes: true });
}
