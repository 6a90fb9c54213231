"""Three servers train a network on shares, and then classify new rows for their owner.

Any two servers together learn only the sizes, and so does server 0, the dealer, alone.
The owner, who is the parent process here, learns the new rows' classes and not the weights.
"""

from functools import partial

import numpy as np

import gcmpc
from gcmpc.bp import additive
from gcmpc.sharing import Party, split

KNOWN = additive.Sizes(rows=150, features=2, classes=3)
NEW = additive.Sizes(rows=60, features=2, classes=3)
SETTINGS = additive.Settings(max_epochs=12)


def server(inputs, targets, new_inputs, session):
    party = Party(session, dealer="server0")
    trained = additive.train(party, inputs, targets, KNOWN, SETTINGS)
    return additive.predict(party, new_inputs, trained.weights, NEW, SETTINGS.hidden)


def readings(rows):
    """Made-up sensor readings, in one cloud for each class."""
    classes = np.arange(rows) % 3
    centres = np.array([[-0.6, -0.4], [0.6, -0.4], [0, 0.6]])
    return centres[classes] + np.random.default_rng(rows).normal(0, 0.2, (rows, 2)), classes


if __name__ == "__main__":
    (x, classes), (new_x, new_classes) = readings(KNOWN.rows), readings(NEW.rows)
    shares = zip(split(x, 3), split(np.eye(3)[classes], 3), split(new_x, 3), strict=True)
    _, *answers = gcmpc.run_local(
        partial(server, None, None, None),
        *(partial(server, *own) for own in shares),
        names=["server0", "server1", "server2", "server3"],
    )
    right = np.sum(additive.read_answers(answers, NEW.classes) == new_classes)
    print(f"right: {right} of {NEW.rows}")
