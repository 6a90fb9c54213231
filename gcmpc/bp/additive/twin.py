"""The manual gives this path to the sigmoid that a revealed network computes with."""

from gcmpc.bp.additive.reference import sigmoid as sigmoid
