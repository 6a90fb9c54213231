"""Keys and cards, the encrypted channel, the link's speed and the cost meter."""
