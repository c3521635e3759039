"""What can be concluded before searching, with no branching, in a bounded number of linear passes.

A literal is `2 * variable`, or one more for its negation. Each candidate starts as a variable of its own.
"""
