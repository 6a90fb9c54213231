"""A party's table as a learner takes it: each cell's bin, and each row's label."""
