"""The chart, and the verdicts that a run on a GPU ends with."""

import chart
from gpu_goals import judged


def test_the_chart_shows_the_measured_figures():
    page = (chart.DOCS / "performance.md").read_text()
    assert (chart.DOCS / "speed.svg").read_text() == chart.drawn(page), "run benchmarks/chart.py"
    table = "## GPU\n\n| workload | eager | opgen |\n|---|---|---|\n| a | 30 (fused) | 10 |\n\n| b | 1 | 2 |\n\n"
    assert chart.measured(table) == ("eager", {"a": (30, 10)})


def test_a_goal_is_missed_by_a_low_mean_a_slow_workload_or_a_failure():
    def verdicts(**ratios):
        peers = {"floor_us": 1, "peer eager": {"us": 900}, "peer xla": {"us": 100}}
        report = {name: peers | {"opgen": {"us": 100 / x} if x else {"failed": ""}} for name, x in ratios.items()}
        return [holds for holds, _ in judged(report, list(ratios), 2.3, {"attention_causal": 0.85}, 0.95)]

    assert verdicts(int4_dot=4, gather_dot=1.5, attention_causal=0.86) == [True, True]
    assert verdicts(int4_dot=3, gather_dot=1.5, gather_rows=0.9) == [False, False]
    assert verdicts(int4_dot=3, gather_rows=None) == [False, True, True]
