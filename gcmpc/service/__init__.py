"""Answering for one applicant at a time, while the partner does not learn who applied."""
