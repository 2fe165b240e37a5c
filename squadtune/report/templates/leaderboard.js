// Sorts the leaderboard, and lets a row be chosen. It follows charts.js, which has `choose`.

const leaderboard = document.getElementById("leaderboard");
const body = leaderboard.tBodies[0];

function valueOf(row, column) {
  const text = row.cells[column].textContent.replace(" ★", "");
  const number = Number(text.replaceAll(",", ""));
  return text === "" || Number.isNaN(number) ? text : number;
}

function sortBy(heading) {
  const isDescending = heading.getAttribute("aria-sort") !== "descending";
  for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", isDescending ? "descending" : "ascending");
  const rows = [...body.rows].map(row => ({ row, value: valueOf(row, heading.cellIndex) }));
  rows.sort((one, other) => {
    if (one.value === "" || other.value === "") return (one.value === "") - (other.value === ""); // Always last.
    const order = one.value > other.value ? 1 : one.value < other.value ? -1 : 0;
    return isDescending ? -order : order;
  });
  body.append(...rows.map(({ row }) => row));
}

for (const heading of leaderboard.tHead.rows[0].cells) heading.addEventListener("click", () => sortBy(heading));
body.addEventListener("click", event => choose(Number(event.target.closest("tr").dataset.trial)));
body.addEventListener("keydown", event => {
  if (event.key === "Enter") event.target.click();
});
document.getElementById("unfold")?.addEventListener("click", event => {
  leaderboard.classList.remove("folded");
  event.target.remove();
});
