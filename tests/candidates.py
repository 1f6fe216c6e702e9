"""Runs each of the kernels that a GPU would choose among."""

import opgen
from opgen.execution.agreement import verify


def faults_of_each_candidate(text):
    reference, kernel = opgen.compile(text, "reference"), opgen.compile(text, "gpu")
    arguments, inner = reference.sample_arguments(0), kernel.inner
    steps, found = [getattr(step, "candidates", [[step]]) for step in inner.steps], []
    for i in range(max(map(len, steps))):
        inner.steps = [launcher for candidates in steps for launcher in candidates[i % len(candidates)]]
        inner.schedules, inner.loaded, inner.chosen = {}, {}, lambda *_: (inner.steps, True)
        found.append(verify(kernel, reference, arguments)[1])
    return found
