"use strict";

const page = document.documentElement;

/** Browsers may refuse storage to a page that is opened as a file. */
function storage(use) {
  try {
    return use(localStorage);
  } catch {
    return null;
  }
}

// Before the first paint, so that the other theme never flashes.
page.dataset.theme = storage((store) => store.getItem("robench-theme")) ?? "";

function offerThemes(button) {
  const system = matchMedia("(prefers-color-scheme: dark)");
  const isDark = () => (page.dataset.theme ? page.dataset.theme === "dark" : system.matches);
  const show = () => button.setAttribute("aria-pressed", isDark());
  button.addEventListener("click", () => {
    page.dataset.theme = isDark() ? "light" : "dark";
    storage((store) => store.setItem("robench-theme", page.dataset.theme));
    show();
  });
  system.addEventListener("change", show);
  button.hidden = false;
  show();
}

/** A table's filters and order. They are kept in the address, so that a view can be linked. */
class View {
  constructor(section) {
    this.section = section;
    this.table = section.querySelector("table");
    this.rows = [...this.table.tBodies[0].rows];
    this.headings = [...this.table.tHead.querySelectorAll("th")];
    this.inputs = [...section.querySelectorAll(".controls [name]")];
    const asked = new URLSearchParams(location.search);
    for (const input of this.inputs) {
      input.value = asked.get(this.key(input.name)) ?? "";
      input.addEventListener("input", () => this.changed());
    }
    this.order = asked.get(this.key("sort")) ?? "";
    for (const heading of this.headings) {
      heading.addEventListener("click", () => this.sortBy(heading));
    }
    section.querySelector(".controls").hidden = false;
    this.apply();
  }

  key(name) {
    return `${this.section.id}.${name}`;
  }

  /** A first press puts the largest value or the first name on top, and a second reverses that. */
  sortBy(heading) {
    const [rising, falling] = [heading.textContent, `-${heading.textContent}`];
    const [first, second] = heading.matches(".number") ? [falling, rising] : [rising, falling];
    this.order = this.order === first ? second : first;
    this.changed();
  }

  changed() {
    const address = new URL(location.href);
    const state = [...this.inputs.map((input) => [input.name, input.value]), ["sort", this.order]];
    for (const [name, value] of state) {
      if (value) address.searchParams.set(this.key(name), value);
      else address.searchParams.delete(this.key(name));
    }
    this.apply();
    history.replaceState(null, "", address);
  }

  apply() {
    const [text, ...choices] = this.inputs;
    const words = text.value.toLowerCase().split(/\s+/).filter(Boolean);
    for (const row of this.rows) {
      const fits = choices.every(({ value }, n) => !value || row.dataset[`menu${n + 1}`] === value);
      row.hidden = !(fits && words.every((word) => row.textContent.toLowerCase().includes(word)));
    }
    const shown = this.rows.filter((row) => !row.hidden).length;
    this.section.querySelector("output").value =
      shown < this.rows.length ? `${shown} of ${this.rows.length}` : "";
    this.sort();
  }

  sort() {
    const rising = this.headings.find((each) => each.textContent === this.order);
    const heading = rising ?? this.headings.find((each) => `-${each.textContent}` === this.order);
    if (!heading || this.sorted === this.order) return;
    this.sorted = this.order;
    for (const each of this.headings) each.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", rising ? "ascending" : "descending");
    this.table.classList.add("sorted");
    const numeric = heading.matches(".number, .rank");
    const compare = numeric ? (a, b) => a - b : new Intl.Collator("en", { numeric: true }).compare;
    const keyed = this.rows.map((row) => {
      const cell = row.cells[heading.cellIndex];
      return [numeric ? (cell.dataset.value ?? "") : cell.textContent.trim(), row];
    });
    // Empty cells stay at the bottom either way.
    keyed.sort(([a], [b]) => (a === "") - (b === "") || (rising ? 1 : -1) * compare(a, b));
    this.table.tBodies[0].append(...keyed.map(([, row]) => row));
  }
}

function offerCopy(button) {
  button.hidden = !navigator.clipboard;
  button.addEventListener("click", () => {
    const code = document.getElementById(button.dataset.copy);
    navigator.clipboard.writeText(code.textContent).then(
      () => (button.textContent = "Copied"),
      () => getSelection().selectAllChildren(code),
    );
  });
}

addEventListener("DOMContentLoaded", () => {
  offerThemes(document.getElementById("theme"));
  document.querySelectorAll("section:has(table)").forEach((section) => new View(section));
  document.querySelectorAll("[data-copy]").forEach(offerCopy);
});
