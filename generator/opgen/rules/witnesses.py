"""Finds, for each rule, a case that breaks it alone: the examples are edited and the rules evaluated, with no solver.

The search also learns which rules others lean on. Where a rule cannot be broken without upsetting a later one, or
leaves a later one undefined, the generated verifier stops at it; otherwise the verifier goes on to report more.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice

from opgen.rules.samples import candidates
from opgen.rules.subject import Case, OpSubject, Outcome, Subject, TypeSubject
from opgen.spec.source import Faults, Text

PAIRED_EDITS = 6000
"""How many cases two edits away are tried for a written rule. A tenth as many are, for a derived one."""


@dataclass
class Evidence:
    """Rules are known by their position in the model's `checks`."""

    examples: list[Case]
    witnesses: dict[int, Case] = field(default_factory=dict)
    final: set[int] = field(default_factory=set)
    """The rules at which the verifier stops."""
    implied: dict[int, int | None] = field(default_factory=dict)
    """Derived rules that were never the first to break, each with an earlier rule that broke with it."""
    spellings: list[str] = field(default_factory=list)
    """Of a type or an attribute: its examples, as they print."""


def first_upset(outcome: Outcome) -> int | None:
    return next((i for i, broken in enumerate(outcome) if broken is not False), None)


class Search:
    def __init__(self, subject: Subject) -> None:
        self.subject, self.model, self.checks = subject, subject.model, subject.model.checks
        self.evidence = Evidence([])
        self.alone: set[int] = set()
        self.tried: list[tuple[Case, Outcome]] = []

    def consider(self, case: Case) -> Outcome:
        outcome = self.subject.outcome(case)
        first = first_upset(outcome)
        if first is None or not outcome[first]:
            return outcome
        later = outcome[first + 1 :]
        if None in later:
            self.evidence.final.add(first)
        is_alone = first_upset(later) is None
        if first not in self.alone and (is_alone or first not in self.evidence.witnesses):
            self.evidence.witnesses[first] = case
            self.alone |= {first} if is_alone else set()
        return outcome

    def read_examples(self) -> None:
        for written in self.model.examples:
            case = self.subject.example(written)
            if (first := first_upset(outcome := self.subject.outcome(case))) is not None:
                check, place = (
                    self.checks[first],
                    written if isinstance(written, Text) else next(iter(written), self.model.name),
                )
                detail = self.subject.failures(check, case)[0].message if outcome[first] else "it cannot be evaluated"
                raise place.fault(f"this example breaks the rule '{check.name}': {detail}")
            self.evidence.examples.append(case)
            self.evidence.spellings += [self.subject.build(case)] if isinstance(self.subject, TypeSubject) else []

    def read_counterexamples(self) -> None:
        for i, check in enumerate(self.checks):
            if check.counterexample is None:
                continue
            case = self.subject.changed(self.evidence.examples[0], check.counterexample)
            outcome = self.consider(case)
            first = first_upset(outcome)
            if first is not None and first < i:
                raise check.name.fault(f"the counterexample of '{check.name}' breaks '{self.checks[first].name}' first")
            if not check.hooked and not outcome[i]:
                raise check.name.fault(f"the counterexample of '{check.name}' does not break it")
            self.evidence.witnesses[i] = case
            self.alone.add(i)
            if check.hooked or first_upset(outcome[i + 1 :]) is not None:
                self.evidence.final.add(i)

    def second_edits(self, rule: int) -> Iterator[Case]:
        """First mend cases that break the rule along with earlier ones, then move on from valid cases."""
        broken = [case for case, outcome in self.tried if outcome[rule]]
        valid = [case for case, outcome in self.tried if first_upset(outcome) is None]
        for case in [*broken[:8], *valid, *broken[8:]]:
            yield from self.subject.neighbours(case)

    def settle(self, rule: int) -> None:
        check = self.checks[rule]
        for case in islice(self.second_edits(rule), PAIRED_EDITS // (10 if check.derived else 1)):
            self.consider(case)
            if rule in self.evidence.witnesses:
                return
        earlier = next((first_upset(outcome) for _, outcome in self.tried if outcome[rule]), None)
        if not check.derived:
            cause = (
                f"'{self.checks[earlier].name}' always breaks first"
                if earlier is not None
                else "no edit of an example does"
            )
            hint = "remove the rule if others imply it, or give it a `counterexample`"
            raise check.name.fault(f"nothing breaks the rule '{check.name}' of {self.model.name}: {cause}", hint)
        self.evidence.implied[rule] = earlier
        self.evidence.final |= {
            first for _, outcome in self.tried if outcome[rule] and (first := first_upset(outcome)) is not None
        }

    def run(self) -> Evidence:
        self.read_examples()
        if not self.model.examples and isinstance(self.subject, OpSubject) and not any(c.hooked for c in self.checks):
            valid = (case for case in candidates(self.subject) if first_upset(self.subject.outcome(case)) is None)
            self.evidence.examples += islice(valid, 1)
        if not self.evidence.examples and self.checks:
            raise self.model.name.fault(f"{self.model.name} has rules, so it needs `examples` to test them from")
        self.read_counterexamples()
        for example in self.evidence.examples if self.checks else ():
            self.tried += [(case, self.consider(case)) for case in self.subject.neighbours(example)]
        faults = Faults()
        for rule in range(len(self.checks)):
            with faults.kept():
                if rule not in self.evidence.witnesses:
                    self.settle(rule)
        faults.raise_any()
        self.evidence.final |= self.evidence.witnesses.keys() - self.alone
        return self.evidence
