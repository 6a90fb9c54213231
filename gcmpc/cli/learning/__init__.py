"""The options that the learners on two parties' columns share."""
