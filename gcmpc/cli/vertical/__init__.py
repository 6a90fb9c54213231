"""The commands and options that the learners on parties' columns share."""
