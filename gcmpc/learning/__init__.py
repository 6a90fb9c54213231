"""What the learners on two parties' columns have in common."""
