"""Counts, simplification, the repair, the exact fallback and the deadline, through `solve_problem` and `enso solve`."""

import itertools
import json
import signal
import threading
import time
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import enso
from enso.errors import DataError
from enso.samplers.race import Deadline
from enso.search import driver
from enso.search.chains import ChainBatch, _RepairedBatch
from enso.search.exact import Exact
from enso.search.layout import Reduced, reduce_problem
from enso.search.simplify import simplify
from enso.tasks.base import Record
from enso.tasks.colouring import _cliques
from enso.tasks.formulas import STRUCTURES, Writer
from enso.tasks.opb import Opb
from enso.tasks.sat import Formula, Sat
from tests.commands import enso_command
from tests.tasks.test_problems import generated, pigeons


@cache
def general():
    return enso.load("general")


def solve_instance(instance, **budget):
    return next(general().solve_records([Record(1, instance)], general().request(**budget), counts_solutions=False))


@cache
def assignments(size):
    return np.array(list(itertools.product([False, True], repeat=size)), bool).reshape(2**size, size)


def solutions(size, counts):
    """By brute force, from the bounds as they were given."""
    rows = assignments(size)
    for members, low, high in counts:
        rows = rows[(low <= (held := rows[:, members].sum(1))) & (held <= high)]
    return rows


def random_counts(random):
    """Half of them are formulas: pairs of candidates, with mostly short clauses."""
    size, counts = 10, []
    if is_formula := random.random() < 0.5:
        counts = [([at, at + 1], 1, 1) for at in range(0, size, 2)]
    for _ in range(random.integers(4, 14) if is_formula else random.integers(2, 7)):
        members = random.permutation(size)[: random.choice([2, 2, 3, 3, 4, 7] if is_formula else 8)].tolist()
        low = int(random.integers(len(members) // 2 + 2))
        is_clause = is_formula and random.random() < 0.85
        counts.append((members, 1, size) if is_clause else (members, low, low + int(random.integers(3))))
    return size, [(list(range(size)), 0, size), *counts]


def test_simplification_keeps_solutions_and_makes_none_up():
    random, outcomes = np.random.default_rng(0), set()
    for _ in range(2000):
        size, counts = random_counts(random)
        valid, simplified = {row.tobytes() for row in solutions(size, counts)}, simplify(enso.Problem(counts=counts))
        left = simplified.problem
        bounds = zip(map(left.members_of, range(len(left.kinds))), *left.bounds, strict=True)
        found = [] if simplified.impossible is not None else solutions(len(left.names), bounds)
        assert bool(len(found)) == bool(valid)
        assert all(simplified.expand(row).tobytes() in valid for row in found[:: 1 + len(found) // 4])
        outcomes.add((bool(valid), bool(len(left.kinds))))
    assert len(outcomes) == 4


def test_a_random_formula_skips_the_passes_unless_a_short_clause_gives_them_a_start():
    formula = Sat().generate(np.random.default_rng(0), 100, 4.2)[0]
    problem = formula.problem()
    assert simplify(problem).problem is problem
    assert solve_instance(formula, steps=50_000).solved
    counts = list(zip(map(problem.members_of, range(len(problem.kinds))), *problem.bounds, strict=True))
    assert len(simplify(enso.Problem(counts=[*counts, ([0], 1, 1)])).problem.names) < len(problem.names)


@pytest.mark.parametrize(
    ("count", "how"), [(1000, {}), (1000, {"simplify": False}), (60, {"fallback": "exact", "simplify": False})], ids=str
)
def test_small_problems_with_counts_agree_with_brute_force(count, how):
    random = np.random.default_rng(1)
    for _ in range(count):
        size, counts = random_counts(random)
        valid = [set(np.flatnonzero(row)) for row in solutions(size, counts)]
        result = general().solve_problem(enso.Problem(counts=counts), steps=20_000 if valid else 4, **how)
        assert result.chosen in valid if valid else not result.solved
        assert result.solved == bool(valid)
        assert result.impossible == (not valid and (result.impossible or "fallback" in how))
        assert how.get("simplify", True) or "fallback" in how or not result.impossible


def roster():
    nurses, shifts = range(14), range(21)
    counts = [([(nurse, shift) for nurse in nurses], 4, 4) for shift in shifts]
    counts += [([(nurse, shift) for shift in shifts], 5, 6) for nurse in nurses]
    rest = [[(nurse, shift + on) for on in range(3)] for nurse in nurses for shift in shifts[:-2]]
    return enso.Problem(at_most_one=rest, counts=counts)


def test_a_roster_needs_a_candidate_for_each_nurse_and_shift():
    reduced = reduce_problem(problem := roster())
    assert len(problem.names) == np.count_nonzero(reduced.origin >= 0) == reduced.cells == 294
    assert Reduced.from_row(np.pad(reduced.to_row(), (0, 9))).problem.quotas.tolist() == reduced.problem.quotas.tolist()
    result = general().solve_problem(problem, steps=50_000)
    assert [sum(shift == at for _, at in result.chosen) for shift in range(21)] == [4] * 21
    assert result.solved


def test_opb_is_written_and_read_back():
    Path("roster.opb").write_text((problem := roster()).to_opb())
    (result,) = json.loads(enso_command("solve", "roster.opb", "--format", "json").succeeded().out)
    assert problem.is_solution(
        problem.names[int(name[1:]) - 1] for name in result["solution"].split() if name[0] == "x"
    )


def test_opb_means_what_its_inequalities_say():
    random = np.random.default_rng(0)
    relations = {">=": np.greater_equal, "<=": np.less_equal, "=": np.equal, ">": np.greater, "<": np.less}
    for _ in range(200):
        signs, negated, bound = random.choice([-1, -1, 1, 1, 2, -3], 4), random.random(4) < 0.3, random.integers(-5, 6)
        terms = " ".join(
            f"{sign:+} {'~' * int(neg)}x{at}" for at, sign, neg in zip(range(1, 5), signs, negated, strict=True)
        )
        relation = random.choice(list(relations))
        ((_, instance, _),) = Opb().read(f"* a comment\r\n{terms}\r\n {relation} {bound};\r\n")
        expected = relations[relation]((assignments(4) ^ negated) @ signs, bound)
        assert [instance.obeys_rules(instance.answer(row)) for row in assignments(4)] == expected.tolist()
        assert solve_instance(instance, steps=999).solved == expected.any()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("+1 x1 +99999999999999999 x2 >= 1 ;", "add up to more than the limit"),
        ("min: +1 x1 ;\nmax: +1 x2 ;\n+1 x1 >= 1 ;", "line 2: there is an objective already"),
        ("soft: 9 ;\n[2] +1 x1 >= 1 ;", "no soft constraints"),
        ("+1 x1 x2 >= 1 ;", "product"),
        ("* #variable= 2 #constraint= 2\n+1 x1 +1 x2 >= 1 ;", "promises 2 constraints"),
        ("+1 x1 >= 1 ;\n+1 x1 +1 x2", "line 2: expected a constraint"),
    ],
)
def test_other_opb_is_refused_by_name(text, words):
    enso_command("solve", "--task", "opb", stdin=text.encode()).failed_with(words)


def test_propagation_alone_solves_a_chain_and_a_multiplier_and_says_so():
    chain = Formula(10_000, [[1], *([-at, at + 1] for at in range(1, 10_000))])
    multiplier, _ = Sat(structure="multiplier").generate(np.random.default_rng(0), 16, 1.0)
    for formula in (chain, multiplier):
        result = solve_instance(formula)
        assert (result.solved, result.solved_by, result.steps) == (True, "simplification", 0)
    assert "solved by simplification alone" in enso_command("solve", stdin=chain.source().encode()).out
    assert enso_command("solve", "--no-simplify", "--steps", "2", stdin=chain.source().encode()).status == 1


@pytest.mark.parametrize("is_exact", [False, True])
def test_a_sequential_counter_for_30_of_300(is_exact):
    out = Writer()
    chosen = [out.new(at < 30) for at in range(300)]
    out.at_most([-one for one in chosen], 270) if is_exact else out.clauses.extend(
        np.reshape(chosen, (30, 10)).tolist()
    )
    out.at_most(chosen, 30)
    assert solve_instance(Formula(len(out.truth), out.clauses), steps=20_000).solved


def test_groups_are_recovered_and_equivalents_merged():
    formula = Formula.of(pigeons(5, 6))
    doubled = [[one + 30 * (at % 2) * np.sign(one) for one in clause] for at, clause in enumerate(formula.clauses)]
    links = [clause for one in range(1, 31) for clause in ([-one, one + 30], [one, -one - 30])]
    left = simplify(Formula(60, doubled + links).problem()).problem
    assert (len(left.names), left.kinds.tolist(), left.sizes.tolist()) == (30, [0] * 5 + [1] * 6, [6] * 5 + [5] * 6)


@pytest.mark.parametrize("structure", STRUCTURES)
def test_each_structured_family_has_its_model_and_is_solved(structure):
    formula, solution = Sat(structure=structure).generate(np.random.default_rng(0), 6, 0.5)
    assert formula.obeys_rules(formula.answer(solution))
    assert solve_instance(formula, steps=50_000).solved


def test_the_repair_ends_a_near_miss_and_is_named(monkeypatch):
    formula, _ = Sat(structure="labelling").generate(np.random.default_rng(0), 16, 0)
    assert solve_instance(formula, steps=3000).solved_by == "repair"
    monkeypatch.setattr(_RepairedBatch, "_repair_until", lambda self, end: setattr(self, "steps", end))
    assert not solve_instance(formula, steps=3000).solved


@pytest.mark.parametrize(
    ("text", "flags", "words"),
    [
        ("p cnf 2 2\n1 2 0\n0\n", [], "the empty clause"),
        ("p cnf 2 3\n1 2 0\n2 0\n-2 0\n", [], "one value for variable 2"),
        ("a b c\na\nb\n", ["--task", "exact_cover"], "the item 'c', which is in no option"),
    ],
)
def test_the_impossible_group_is_named(text, flags, words):
    outcome = enso_command("solve", *flags, stdin=text.encode())
    assert (outcome.status, words in outcome.out, "may still be" in outcome.out) == (1, True, False)
    assert ("s UNSATISFIABLE" in outcome.out) == (not flags)


def test_an_unsolved_result_lists_its_broken_groups_and_claims_nothing():
    result = general().solve_problem(pigeons(4, 3), steps=np.int64(50), seed=np.int32(1))
    (group,) = result.broken
    assert not group.low <= len(result.chosen & set(group)) <= group.high
    assert (result.impossible, str(group) in result.reason) == (False, True)


def test_only_the_exact_solver_shows_that_pigeons_do_not_fit_and_it_needs_no_budget_to_run_out():
    result = general().solve_problem(pigeons(5, 4), seconds=10**6, fallback="exact")
    assert (result.solved, result.impossible, "the exact solver" in result.reason) == (False, True, True)


@pytest.mark.parametrize("name", ["killer", "latin", "sat", "queens"])
def test_the_fallback_marks_its_answers(name):
    instance, _ = generated(name)
    result = solve_instance(instance, steps=1, fallback="exact", simplify=False)
    assert (result.solved_by, instance.obeys_rules(result.answer)) == ("exact", True)


def test_a_seed_fixes_which_search_answers_however_their_threads_are_timed(monkeypatch):
    instance, _ = generated("killer")
    results = [solve_instance(instance, fallback="exact", simplify=False)]
    for slowed, name in ((Exact, "decide"), (ChainBatch, "advance")):
        with monkeypatch.context() as patch:
            real = getattr(slowed, name)
            patch.setattr(slowed, name, lambda *given, real=real: time.sleep(0.01) or real(*given))
            results.append(solve_instance(instance, fallback="exact", simplify=False))
    assert results[0].solved and results[1:] == results[:1] * 2


def test_the_fallback_stops_as_soon_as_it_is_cancelled():
    exact = Exact(reduce_problem(pigeons(12, 11)), cancelled := threading.Event(), [0])
    exact.decide(1)
    threading.Timer(0.05, cancelled.set).start()
    assert exact.decide(2**40) is None
    before = exact._solver.accum_stats()["conflicts"]
    assert (exact.decide(2**40), exact._solver.accum_stats()["conflicts"]) == (None, before)


def test_a_long_exact_search_does_less_in_a_step_so_that_a_winner_need_not_wait_for_it(monkeypatch):
    monkeypatch.setattr("enso.search.exact._BRIEF", 2**15)
    exact, work = Exact(reduce_problem(pigeons(21, 20)), threading.Event(), [0]), []
    for steps in (250, 750, 2000):
        exact.advance(steps)
        work.append(np.array([exact.work, exact._turn.start]))
    (early, early_steps), (late, late_steps) = work[0], work[2] - work[1]
    assert early < 2**15 < work[1][0] and late / late_steps < 0.5 * early / early_steps


def test_an_exact_search_that_lasts_gets_its_small_groups_as_pairs_once():
    exact, added = Exact(reduce_problem(pigeons(21, 20)), threading.Event(), [0]), []
    exact.decide(1)
    exact._solver.add_clause = lambda clause, add=exact._solver.add_clause: added.append(clause) or add(clause)
    assert exact.decide(2000) is None and not added
    assert exact.decide(1) is exact.decide(1) is None
    assert len(added) == 21 * (20 * 19 // 2) + 20 * (21 * 20 // 2) and all(max(pair) < 0 for pair in added)


def test_the_fallback_alone_agrees_with_brute_force():
    random = np.random.default_rng(2)
    for _ in range(1000):
        size, counts = random_counts(random)
        problem = enso.Problem(counts=counts)
        outcome = driver.solve_within(lambda problem=problem: problem, driver.Plan(None, False, "beside"), [0], None)
        valid = solutions(size, counts).tolist()
        assert outcome.is_chosen.tolist() in valid if valid else outcome.is_impossible


def test_the_fallback_on_learned_rules():
    hard = "8..........36......7..9.2...5...7.......457.....1...3...1....68..85...1..9....4.."
    (result,) = enso.load("learned").solve(hard, steps=1, fallback="exact")
    assert (result.solved_by, result.solution[:9]) == ("exact", "812753649")


@pytest.mark.parametrize("phase", ["simplify", "reduce_problem"])
def test_the_deadline_does_not_wait_for_a_phase(phase, monkeypatch):
    release, real = threading.Event(), getattr(driver, phase)
    monkeypatch.setattr(driver, phase, lambda *given, **named: release.wait() and real(*given, **named))
    result = general().solve_problem(pigeons(3, 4), seconds=0.05)
    release.set()
    assert (result.solved, result.chosen, "before the first step" in result.reason) == (False, frozenset(), True)


def test_ctrl_c_prints_the_best_assignment(monkeypatch, request):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job ignores it
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))

    def interrupt_once_stepped(contest, *given):
        threading.Thread(target=wait_and_interrupt, args=[contest]).start()
        run(contest, *given)

    def wait_and_interrupt(contest):
        while not any(runner.steps for runner in contest.runners):
            time.sleep(0.001)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    run = driver._Contest.run
    monkeypatch.setattr(driver._Contest, "run", interrupt_once_stepped)
    outcome = enso_command(
        "solve", "--format", "json", "--seconds", "99", stdin=Formula.of(pigeons(4, 3)).source().encode()
    )
    (result,) = json.loads(outcome.out)
    assert (outcome.status, len(result["best"].split()), len(result["broken"])) == (130, 12, result["broken_groups"])


def test_a_long_exact_search_heeds_the_deadline_and_ctrl_c_with_no_thread_of_the_callers(request):
    """It would take years."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    reduced = reduce_problem(pigeons(21, 20))
    assert (exact := Exact(reduced, Deadline(0.2), [0])).decide(2**50) is None and exact.work
    threading.Timer(0.2, signal.pthread_kill, [threading.main_thread().ident, signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        Exact(reduced, Deadline(None), [0]).decide(2**50)


def test_a_posed_problem_gets_a_thread_only_if_it_is_large(monkeypatch):
    threads, real = [], driver.reduce_problem
    monkeypatch.setattr(driver, "reduce_problem", lambda one: threads.append(threading.current_thread()) or real(one))
    for holes in (4, 6000):
        assert driver.solve(pigeons(3, holes), driver.Plan(None, False, "beside"), [0], None).is_chosen.sum() == 3
    assert [one is threading.current_thread() for one in threads] == [True, False]


def test_slips_in_building_a_problem():
    with pytest.warns(UserWarning, match="brackets"):
        enso.Problem([("a", 1), ("a", 2)])
    for groups in ({"a": [1, 2]}, [{"a": 1}], 3):
        with pytest.raises(DataError, match="exactly_one"):
            enso.Problem(groups)
    assert enso.Problem(None, [["a", "b"]]).is_solution("a")


@pytest.mark.filterwarnings("error")
def test_groups_as_tuples_still_work():
    assert enso.Problem([("a", "b"), (1, 2, 3), (("a", 1), ("a", 2))]).is_solution(["a", 3, ("a", 2)])


def test_a_stars_cliques_take_linear_work():
    class Counted(int):
        hashes = 0

        def __hash__(self):
            Counted.hashes += 1
            return int.__hash__(self)

    assert len(list(_cliques(1000, [(Counted(0), Counted(leaf)) for leaf in range(1, 1000)]))) == 999
    assert Counted.hashes < 30 * 1000
