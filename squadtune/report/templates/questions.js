// Filters and shows the questions that question_list.py has packed. Users' text only ever enters as text nodes.

const PAGE_SIZE = 20;
const CHARACTERS_AROUND_A_MARK = 250;

async function unpack() {
  const bytes = Uint8Array.from(atob(document.getElementById("questions").textContent), letter => letter.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

const { names, filters, contexts, questions } = await unpack();
const search = document.getElementById("search");
const more = document.getElementById("more");
const list = document.getElementById("cases");
const searchableContexts = contexts.map(context => context.toLowerCase());
let matches = [];

for (const question of questions) {
  question.answers = question.answers.map(([text, span, gold, f1, kind]) => ({ text, span, gold, f1, kind }));
  const texts = [question.question, ...question.references, ...question.answers.flatMap(each => [each.text, each.kind])];
  question.searchable = texts.join("\n").toLowerCase();
}

const menus = filters.map(({ title, order }, place) => {
  const found = new Set(questions.flatMap(question => question.tags[place]));
  const options = new Set([...order.filter(option => found.has(option)), ...[...found].sort()]);
  const menu = element("select", "", new Option("", ""), ...[...options].map(option => new Option("", option)));
  menu.setAttribute("aria-label", title);
  document.getElementById("filters").append(element("label", "", title, menu));
  return menu;
});

// The context in pieces, each with the marks that lie on it. Long unmarked stretches are cut short.
function markedContext(question) {
  const characters = Array.from(contexts[question.context]); // Python's offsets count these, not UTF-16 units.
  const marks = question.answers.flatMap((answer, at) => [["gold", answer.gold], [["first", "second"][at], answer.span]]);
  const spans = marks.filter(([, span]) => span);
  const cuts = [...new Set([0, characters.length, ...spans.flatMap(([, span]) => span)])].sort((a, b) => a - b);
  return cuts.slice(1).map((end, at) => {
    const start = cuts[at];
    const text = (from, to) => characters.slice(from, to).join("");
    const classes = spans.filter(([, span]) => span[0] <= start && start < span[1]).map(([name]) => name);
    if (classes.length) return element("mark", classes.join(" "), text(start, end));
    if (end - start < 3 * CHARACTERS_AROUND_A_MARK) return text(start, end);
    return `${text(start, start + CHARACTERS_AROUND_A_MARK)} […] ${text(end - CHARACTERS_AROUND_A_MARK, end)}`;
  });
}

function answerLine(answer, at) {
  const said = element("mark", ["first", "second"][at], answer.text || "no answer");
  const verdict = answer.kind === "right" ? "right" : `${answer.kind}, F1 ${answer.f1}`;
  const tag = element("span", answer.kind === "right" ? "tag right" : "tag", verdict);
  return element("p", "", element("span", "quiet", `${names[at]}: `), answer.text === null ? "" : said, " ", tag);
}

function caseOf(question) {
  const references = question.references.join(" | ") || "no answer";
  return element(
    "div",
    "case",
    element("p", "", element("b", "", question.question)),
    element("p", "", element("span", "quiet", "References: "), references),
    ...question.answers.map(answerLine),
    element("p", "quiet", ...markedContext(question)),
  );
}

function showMore() {
  const shown = list.children.length;
  list.append(...matches.slice(shown, shown + PAGE_SIZE).map(caseOf));
  more.hidden = list.children.length === matches.length;
  const ofAll = `${matches.length.toLocaleString("en")} of ${questions.length.toLocaleString("en")} questions match.`;
  document.getElementById("count").textContent = more.hidden ? ofAll : `${ofAll} The first ${list.children.length} are shown.`;
}

// An option's count is what choosing it would leave, given the search and the other menus.
function countOptions(menu, place, candidates) {
  const counts = new Map([["", candidates.length]]);
  for (const tag of candidates.flatMap(question => question.tags[place])) counts.set(tag, (counts.get(tag) ?? 0) + 1);
  for (const option of menu.options) {
    option.text = `${option.value || "any"} (${(counts.get(option.value) ?? 0).toLocaleString("en")})`;
  }
}

function filter() {
  const wanted = search.value.trim().toLowerCase();
  const inContext = searchableContexts.map(context => context.includes(wanted));
  const found = questions.filter(question => inContext[question.context] || question.searchable.includes(wanted));
  const chosen = menus.map(menu => menu.value);
  const passes = (question, ignored) => chosen.every((tag, at) => at === ignored || !tag || question.tags[at].includes(tag));
  menus.forEach((menu, place) => countOptions(menu, place, found.filter(question => passes(question, place))));
  matches = found.filter(question => passes(question));
  list.replaceChildren();
  showMore();
}

for (const control of [search, ...menus]) control.addEventListener("input", filter);
more.addEventListener("click", showMore);
filter();
