"""Self-contained HTML pages that explain a run, an evaluation or a comparison."""

from magnon_verl.core.report.page import render_comparison, render_evaluation, render_report

__all__ = ["render_comparison", "render_evaluation", "render_report"]
