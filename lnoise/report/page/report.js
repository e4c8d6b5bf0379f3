"use strict";
// Names of files and classes are only ever set as text, never as markup.
const PAGE_SIZE = 72, DROP = -1;
const element = (id) => document.getElementById(id);
const data = JSON.parse(element("samples").textContent);
const count = data.index.length, leaked = new Set(data.leaked);
const classFilter = element("class-filter"), verdictFilter = element("verdict-filter");
const overruled = new Map(remembered());
const reasonsOf = data.reasons.map((text) => text.split("; "));
let matches = [], first = 0;

// A browser may refuse storage to a local file. Decisions then last until the page is closed.
function remembered() {
  try { return JSON.parse(localStorage.getItem(data.id)); } catch { return null; }
}

function remember() {
  try { localStorage.setItem(data.id, JSON.stringify([...overruled])); } catch { onbeforeunload = () => true; }
}

const verdictOf = (row) => data.verdicts[data.verdict[row]];
const fileOf = (row) => (/^([a-z]:)?\//i.test(data.path[row]) ? data.path[row] : `${data.root}/${data.path[row]}`);
const decisionOf = (row) => overruled.get(row) ?? proposalFor(row);

function proposalFor(row) {
  const verdict = verdictOf(row);
  if (["out_of_set", "unreadable"].includes(verdict) || leaked.has(data.index[row])) return DROP;
  return verdict === "mislabeled" ? data.suggested[row] : data.given[row];
}

function decide(row, choice) {
  if (choice === proposalFor(row)) overruled.delete(row);
  else overruled.set(row, choice);
  remember();
  showOverruled();
}

function showOverruled() {
  element("overruled").textContent = overruled.size ? `${overruled.size} overruled` : "";
}

function card(row) {
  const node = element("card").content.firstElementChild.cloneNode(true), verdict = verdictOf(row);
  const put = (part, text) => Object.assign(node.querySelector(part), { textContent: text, title: text });
  const given = data.names[data.given[row]], suggested = data.names[data.suggested[row]];
  const image = node.querySelector("img"), choice = node.querySelector("select");
  node.classList.add(verdict);
  node.classList.toggle("overruled", overruled.has(row));
  put(".verdict", leaked.has(data.index[row]) ? "in two splits" : verdict.replaceAll("_", " "));
  put(".score", (data.score[row] / 100).toFixed(2));
  const hint = verdict === "mislabeled" ? ` → ${suggested}` : ` or ${suggested}?`;
  put(".labels", suggested === undefined || suggested === given ? given : given + hint);
  put(".reason", data.reasons[data.reason[row]]);
  put(".name", data.path ? data.path[row] : `#${data.index[row]}`);
  image.onerror = () => image.removeAttribute("src");
  if (row in data.thumbnails) image.src = data.thumbnails[row];
  else if (data.root !== null && verdict !== "unreadable") {
    image.src = "file://" + fileOf(row).toWellFormed().split("/").map(encodeURIComponent).join("/");
  }
  if (verdict === "unreadable") choice.disabled = true;
  else choice.options[data.given[row] + 1].text = `keep as ${given}`;
  choice.value = decisionOf(row);
  choice.onchange = () => {
    decide(row, Number(choice.value));
    node.classList.toggle("overruled", overruled.has(row));
  };
  return node;
}

function showPage(start) {
  first = start;
  const rows = matches.slice(first, first + PAGE_SIZE);
  element("cards").replaceChildren(...rows.map(card));
  const [from, to, all] = [first + 1, first + rows.length, matches.length].map((n) => n.toLocaleString("en"));
  element("shown").textContent = rows.length ? `${from}–${to} of ${all}` : "none";
  element("previous").disabled = first === 0;
  element("next").disabled = first + PAGE_SIZE >= matches.length;
}

function filter() {
  const label = classFilter.value === "" ? null : Number(classFilter.value), verdict = verdictFilter.value;
  matches = [];
  for (let row = 0; row < count; row++) {
    const isNamed = verdictOf(row) === verdict || reasonsOf[data.reason[row]].includes(verdict);
    const fits = verdict === "" || (verdict === "overruled" ? overruled.has(row) : isNamed);
    if (fits && (label === null || data.given[row] === label)) matches.push(row);
  }
  showPage(0);
}

const cell = (text) => (/[",;\t\n\r]|^ /.test(text) ? `"${text.replaceAll('"', '""')}"` : text);

function cleanedList() {
  const { header, labels, columns, otherRows } = data.list, lines = [];
  for (let row = 0; row < count; row++) {
    const label = labels[decisionOf(row)], index = data.index[row];
    if (label === undefined) continue;
    const own = data.root === null ? [String(index), label] : [fileOf(row), label, "train"];
    lines[index] = own.concat(columns.map((column) => column[row]));
  }
  return [header].concat(lines.filter(Boolean), otherRows).map((line) => line.map(cell).join(",") + "\n").join("");
}

function save() {
  const href = URL.createObjectURL(new Blob([cleanedList()], { type: "text/csv" }));
  Object.assign(document.createElement("a"), { href, download: "reviewed.csv" }).click();
}

data.names.forEach((name, number) => {
  classFilter.add(new Option(name, number));
  if (number < data.classCount) element("card").content.querySelector("select").add(new Option(`→ ${name}`, number));
});
for (const number of [...new Set(data.verdict)].sort()) {
  verdictFilter.add(new Option(data.verdicts[number].replaceAll("_", " "), data.verdicts[number]));
}
for (const reason of new Set(reasonsOf.flat().filter(Boolean).sort())) verdictFilter.add(new Option(reason, reason));
classFilter.onchange = verdictFilter.onchange = filter;
element("previous").onclick = () => showPage(first - PAGE_SIZE);
element("next").onclick = () => showPage(first + PAGE_SIZE);
element("save").onclick = save;
showOverruled();
filter();
