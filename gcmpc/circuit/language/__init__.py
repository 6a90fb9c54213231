"""What a program is written in: `Circuit`, `Secret`, and the operations on secrets."""
