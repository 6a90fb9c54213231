"""From a program's graph to a plan, and running a plan on any back end."""
