"""The report: one self-contained HTML page that explains a run."""

from magnon_verl.core.report.page import render_report

__all__ = ["render_report"]
