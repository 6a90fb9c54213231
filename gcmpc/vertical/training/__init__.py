"""The training job, from a party's table to its model share."""
