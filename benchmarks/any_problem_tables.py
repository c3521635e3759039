"""Print the tables of docs/general.md from the files that `any_problem.sh` wrote."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

Row = dict[str, dict[str, Any]]

PARTS = ("", "_formulas", "_killer", "_covers")
PEERS = {
    "minisat": "MiniSat",
    "cadical": "CaDiCaL",
    "kissat": "Kissat",
    "cp-sat": "CP-SAT",
    "local-search": "Local search",
}
CHANGES = {
    "no-simplify": "No simplification",
    "no-repair": "No repair",
    "propagation": "Belief propagation",
    "with-fallback": "With the fallback",
}
ENDINGS = {"simplification": "Simplification alone", "langevin": "The learned search", "repair": "The repair"}
TITLES = {
    "extreme_1k.csv:rows=201-1000": "Sudoku-Extreme, rows 201 to 1,000",
    "top44": "`top44`, 16 x 16",
    "sudoku25.txt": "Generated 25 x 25, 45% given",
    "structured": "Structured formulas",
    "large": "Large random formulas",
    "uf100-430": "`uf100`",
    "uf250-1065": "`uf250`",
    "flat200-479": "`flat200`",
    "color": "Graph colouring",
    "killer.jsonl": "Killers",
    "dlx": "Exact covers",
}


def read_rows() -> dict[str, Row]:
    files = [Path(__file__).with_name(f"any_problem{part}.json") for part in PARTS]
    sets = [item for file in files if file.exists() for item in json.loads(file.read_text())["sets"].items()]
    return {TITLES.get(Path(name).name, f"`{Path(name).name}`"): row for name, row in sets}


def best(row: Row, solvers: list[str]) -> str:
    return min(solvers, key=lambda solver: (-row[solver]["right"], row[solver]["mean_ms"]))


def milliseconds(result: dict[str, Any]) -> str:
    mean = result["mean_ms"]
    return f"{mean:.1f}" if mean < 10 else f"{mean:,.0f}"


def solved(row: Row, solvers: list[str]) -> list[str]:
    return [str(row["enso"]["problems"]), *(str(row[solver]["right"]) for solver in solvers)]


def times(row: Row, solvers: list[str], bold: str = "") -> list[str]:
    return [f"**{milliseconds(row[solver])}**" if solver == bold else milliseconds(row[solver]) for solver in solvers]


def print_table(rows: dict[str, Row], header: list[str], cells: Callable[[Row], list[str]]) -> None:
    print("| " + " | ".join(["Set", *header]) + " |")
    print("|---" * (1 + len(header)) + "|")
    for title, row in rows.items():
        print("| " + " | ".join([title, *cells(row)]) + " |")
    print()


def main() -> None:
    rows, peers, changes = read_rows(), ["enso", *PEERS], ["enso", *CHANGES]
    print_table(rows, ["Problems", "`general`", *PEERS.values()], lambda row: solved(row, peers))
    print_table(rows, ["`general`", *PEERS.values()], lambda row: times(row, peers, best(row, peers)))
    print_table(
        rows, list(ENDINGS.values()), lambda row: [str(row["enso"]["solved_by"].get(ending, 0)) for ending in ENDINGS]
    )
    print_table(rows, ["Problems", "`general`", *CHANGES.values()], lambda row: solved(row, changes))
    print_table(rows, ["`general`", *CHANGES.values()], lambda row: times(row, changes))


if __name__ == "__main__":
    main()
