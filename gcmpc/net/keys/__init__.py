"""A party's secret key, and the card that it hands to its peers."""
