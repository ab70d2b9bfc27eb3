from tests.reports import report, two_jobs

__all__ = ["report", "two_jobs"]
